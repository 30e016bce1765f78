"""Handlers of the tools that run Codex, and of their dry runs."""

import math
from typing import Any

import trio

from cic.actors.copies import Copies
from cic.actors.dispatch import Cancel, Detach, Submit
from cic.contract.budget import Envelope
from cic.contract.requests import DelegatePlan, Isolated, ReviewTarget, RunRequest
from cic.contract.results import DelegateDryRun, DryRun, JobStarted
from cic.jobs.spec import resolve
from cic.jobs.state import JobView
from cic.runs.delegate.attempts import Attempts
from cic.runs.delegate.plan import delegate_dry_run
from cic.runs.delegate.run import Delegate
from cic.runs.kind import RunKind
from cic.runs.review.run import Review, review_dry_run
from cic.tools.call import Call
from cic.tools.jobs import deliver, describe, patch_holder, require_ended, wait
from cic.tools.moved import follow_move, followed_folder

_STOPPING_SECONDS = 15  # For a job that has reached its deadline to store its work.


def _describe_call(
    call: Call, kind: type[RunKind[Any]], request: Isolated, workspace: str | None
) -> None:
    isolation = request.isolation or call.meta.isolation
    call.meta = call.meta.replace(tier=kind.tier, sandbox=kind.sandbox, isolation=isolation)
    call.resolve_workspace(workspace)


async def _with_patch_resolved[Q: Isolated](call: Call, request: Q) -> Q:
    """Make a review's `patch_of` the full id of a job that has ended, and work where it did."""
    if not (isinstance(request, ReviewTarget) and request.patch_of):
        return request
    view = await patch_holder(call, request.patch_of)
    require_ended(view)
    record = view.record
    folder = request.workspace_root or record.meta.cwd
    return request.replace(patch_of=record.patch_job_id, workspace_root=folder)


async def _submit(
    call: Call, kind: type[RunKind[Any]], request: RunRequest, *, background: bool
) -> JobView:
    services, follows = call.services, None
    for job_id in filter(None, (request.follow_up, getattr(request, "patch_of", None))):
        await follow_move(call, job_id, request.workspace_root)
    if request.follow_up:
        earlier = await patch_holder(call, request.follow_up)
        require_ended(earlier)
        follows = earlier.record
        request = request.replace(follow_up=follows.job_id)
    request = await _with_patch_resolved(call, request)
    _describe_call(
        call,
        kind,
        request,
        request.workspace_root or (followed_folder(follows) if follows else None),
    )
    spec = resolve(
        request,
        call.meta,
        services.settings,
        services.store,
        background=background,
        follows=follows,
        roots=call.roots or (),
    )
    call.meta = call.meta.replace(timeout_seconds=spec.meta.timeout_seconds)
    has_rivals = getattr(spec.request, "attempts", 1) > 1
    view = await services.jobs.ask(Submit(Attempts if has_rivals else kind, spec))
    call.meta = view.record.meta
    return view


def _started(call: Call, view: JobView) -> JobStarted:
    status = describe(call.services.store, view)
    call.started = JobStarted(**dict(status), meta=view.record.meta)
    return call.started


async def run_and_wait(kind: type[RunKind[Any]], call: Call, request: RunRequest) -> Envelope:
    """Start a job and wait for it. One that outlasts the wait runs on in the background."""
    view = await _submit(call, kind, request, background=False)
    jobs, job_id = call.services.jobs, view.record.job_id
    seconds: float = call.services.settings.timeout_seconds
    if request.timeout_seconds is not None:  # Only a wait for quota can outlast a deadline.
        deadline = view.record.meta.timeout_seconds
        seconds = deadline + _STOPPING_SECONDS if request.wait_for_quota else math.inf
    try:
        view = await wait(call, job_id, seconds)
        if view.is_running:
            view = await jobs.ask(Detach(job_id))
    except BaseException:
        with trio.CancelScope(shield=True):
            await jobs.ask(Cancel(job_id))
        raise
    if view.is_running:
        call.meta = _started(call, view).meta
        require_ended(view, "It goes on in the background: wait for it with codex_job_result.")
    return (await deliver(call, view, request.detail, recheck=False)).envelope


async def run_in_background(
    kind: type[RunKind[Any]], call: Call, request: RunRequest
) -> JobStarted:
    return _started(call, await _submit(call, kind, request, background=True))


async def dry_run(call: Call, request: ReviewTarget) -> DryRun:
    request = await _with_patch_resolved(call, request)
    _describe_call(call, Review, request, request.workspace_root)
    warnings = [
        f"Codex's MCP server {name!r} stays on if it is configured (MCP_SERVERS)."
        for name in call.services.settings.mcp_servers
    ]
    async with call.temporary_env() as env:
        return await review_dry_run(request, env, call.meta.replace(security_warnings=warnings))


async def plan_delegate(call: Call, request: DelegatePlan) -> DelegateDryRun:
    _describe_call(call, Delegate, request, request.workspace_root)
    async with call.temporary_env() as env:
        text = f"{request.task}\n{request.verify}"
        copies = Copies(call.services, env.folder.path, call.meta.isolation, call.roots or (), text)
        return await delegate_dry_run(request, env, call.meta, copies.for_check)
