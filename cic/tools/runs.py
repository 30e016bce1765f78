"""Handlers of the tools that run Codex, and of their dry runs."""

from typing import Any

import trio

from cic.actors.dispatch import Cancel, Look, Submit
from cic.config import BOUNDS, clamp
from cic.contract.budget import Envelope
from cic.contract.requests import DelegatePlan, Isolated, ReviewTarget, RunRequest
from cic.contract.results import DelegateDryRun, DryRun, JobStarted
from cic.jobs.view import JobView
from cic.runs.delegate.plan import delegate_dry_run
from cic.runs.delegate.run import Delegate
from cic.runs.review.run import Review, review_dry_run
from cic.runs.work import Work
from cic.tools.call import Call
from cic.tools.jobs import deliver, describe, require_ended, wait


def _describe_call(
    call: Call, tier: type[Work[Any]], request: Isolated, workspace: str | None
) -> None:
    call.meta.tier, call.meta.sandbox = tier.tier, tier.sandbox
    call.meta.isolation = request.isolation or call.meta.isolation
    call.resolve_workspace(workspace)


async def _submit(
    call: Call, tier: type[Work[Any]], request: RunRequest, *, background: bool
) -> JobView:
    settings, jobs = call.services.settings, call.services.jobs
    follows = None
    if request.follow_up:
        earlier = await jobs.ask(Look(request.follow_up, for_its_patch=True))
        require_ended(earlier)
        follows = earlier.record
    _describe_call(
        call, tier, request, request.workspace_root or (follows.meta.cwd if follows else None)
    )
    shortest, longest = BOUNDS["timeout_seconds"]
    usual = settings.job_max_seconds if background else settings.timeout_seconds
    asked = usual if request.timeout_seconds is None else request.timeout_seconds
    call.meta.timeout_seconds = clamp(asked, shortest, usual if background else longest)
    meta = call.meta.model_copy(update={"model": request.model or settings.model})
    return await jobs.ask(Submit(tier, request, meta, background, follows, call.roots or ()))


async def run_and_wait(tier: type[Work[Any]], call: Call, request: RunRequest) -> Envelope:
    view = await _submit(call, tier, request, background=False)
    job_id = call.meta.job_id = view.record.job_id
    try:
        view = await wait(call, job_id, float("inf"))
    finally:
        if view.is_running:
            with trio.CancelScope(shield=True):
                await call.services.jobs.ask(Cancel(job_id))
    return await deliver(call, view, request.detail, recheck=False)


async def run_in_background(tier: type[Work[Any]], call: Call, request: RunRequest) -> JobStarted:
    view = await _submit(call, tier, request, background=True)
    return JobStarted(**dict(describe(view, call.services.store.now())), meta=view.record.meta)


async def dry_run(call: Call, request: ReviewTarget) -> DryRun:
    _describe_call(call, Review, request, request.workspace_root)
    call.meta.security_warnings = [
        f"Codex's MCP server {name!r} stays on if it is configured (MCP_SERVERS)."
        for name in call.services.settings.mcp_servers
    ]
    async with call.temporary_site() as site:
        return await review_dry_run(request, site)


async def plan_delegate(call: Call, request: DelegatePlan) -> DelegateDryRun:
    _describe_call(call, Delegate, request, request.workspace_root)
    async with call.temporary_site() as site:
        return await delegate_dry_run(request, site)
