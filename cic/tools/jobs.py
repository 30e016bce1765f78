"""Handlers of the job tools."""

import contextlib
from dataclasses import replace

import trio

from cic.actors.dispatch import Cancel, Consume, Fetch, GetJob
from cic.base.tasks import in_thread
from cic.codex.rollout import open_command
from cic.contract.budget import Envelope, Fitted, fit
from cic.contract.common import Detail, Workspace
from cic.contract.errors import Failure
from cic.contract.requests import (
    ConsumeRequest,
    JobRequest,
    JobResultRequest,
    JobStatusRequest,
    SteerRequest,
)
from cic.contract.results import JobStatus, JobSummary
from cic.jobs.env import refuse_oversized
from cic.jobs.headlines import attempts_of, current_headline, state_of_patch, with_state
from cic.jobs.state import JobView
from cic.runs.review.history import PastReview, is_stale
from cic.store.records import iso
from cic.store.store import Store
from cic.tools.call import Call
from cic.tools.moved import follow_move
from cic.tools.patch_status import current_patch

HEARTBEAT_SECONDS = 10  # Well inside any host's idle limit.
_PROGRESS_GAP_SECONDS = 0.2


async def wait(call: Call, job_id: str, seconds: float) -> JobView:
    """Wait for the job's end or for `seconds`, sending progress. This never cancels the job."""
    jobs = call.services.jobs
    if not (call.progress and seconds):
        return await jobs.ask(GetJob(job_id, seconds))
    deadline = trio.current_time() + seconds

    def at_most(step: float) -> float:
        return max(0, min(step, deadline - trio.current_time()))

    view = await jobs.ask(GetJob(job_id))
    while view.is_running and at_most(1):
        seen = view.record.activity
        await call.progress(seen.describe())
        view = await jobs.ask(GetJob(job_id, at_most(_PROGRESS_GAP_SECONDS)))
        if view.is_running:
            view = await jobs.ask(GetJob(job_id, at_most(HEARTBEAT_SECONDS), seen))
    return view


async def patch_holder(call: Call, job_id: str) -> JobView:
    """Get the job, or if it made several attempts and they have ended, the best of them."""
    view = await call.services.jobs.ask(GetJob(job_id, for_its_patch=True))
    return await patch_holder(call, view.record.best) if view.record.best else view


def require_ended(view: JobView, advice: str = "") -> None:
    if view.is_running:
        raise Failure(
            "job_running",
            f"The job is still running ({view.record.activity.describe()}). {advice}".strip(),
            retry_after_ms=view.poll_after_ms,
            arguments={"job_id": view.record.job_id},
        )


async def deliver(call: Call, view: JobView, detail: Detail | None, *, recheck: bool) -> Fitted:
    """Fetch a job's result. `recheck` asks git whether its patch applies, or it is stale."""
    record, services = view.record, call.services
    call.meta = record.meta
    require_ended(view)
    outcome = await services.jobs.ask(Fetch(record))
    folder = services.store.folder(record.job_id)
    if outcome.patch and (recheck or not outcome.patch.applies_cleanly):
        patch = await current_patch(call, record, outcome.patch)
        outcome = replace(outcome, result=outcome.result.replace(patch=patch))
    if recheck and (past := PastReview.load(folder)):
        with contextlib.suppress(Failure, OSError):  # A store that is read-only is still read.
            async with call.temporary_env() as env:
                stale = await is_stale(past, env)
                outcome = replace(outcome, result=outcome.result.replace(stale=stale))
    rest = f"All of it is in {folder.result_path}."

    def as_of_now() -> Fitted:
        envelope, state = outcome.envelope(), state_of_patch(services.store, record)
        envelope["headline"] = with_state(envelope["headline"], state)
        if record.attempts:
            envelope["attempts"] = [*map(dict, attempts_of(services.store, record))]
        if call.detail == "full":  # No host will cut it, even if it is an error.
            return Fitted(envelope, was_cut=False)
        return fit(envelope, detail or record.detail, rest)

    return await in_thread(as_of_now)


def open_command_of(view: JobView) -> str | None:
    meta = view.record.meta
    return None if view.is_running else open_command(meta.cwd, meta.session_id)


def summarize(store: Store, view: JobView) -> JobSummary:
    record = view.record
    return JobSummary(
        headline=current_headline(store, record),
        job_id=record.job_id,
        kind=record.kind,
        status=record.state,
        started_at=iso(record.started_at),
        elapsed_ms=int(view.age * 1000),
        result_available=record.state == "done",
        expires_at=iso(record.expires_at) if record.expires_at else None,
        error_code=record.error_code,
        title=record.title,
        unread=not (view.is_running or store.folder(record.job_id).has("read")),
        attempt_of=record.attempt_of,
    )


def describe(store: Store, view: JobView) -> JobStatus:
    record, last_event, now = view.record, view.record.last_event_at, store.now()
    stranded = "The edits are still only in the scratch tree." if record.edits_stranded else None
    has_edits = record.has_edits or state_of_patch(store, record) != "none"
    has_more = has_edits and record.state != "done"
    return JobStatus(
        **dict(summarize(store, view)),
        deadline_seconds=record.meta.timeout_seconds,
        poll_after_ms=view.poll_after_ms,
        ttl_seconds=record.ttl_seconds,
        detail="codex_job_result has the edits made so far." if has_more else None,
        cleanup_warnings=[*filter(None, (view.warning, stranded))],
        events_seen=record.events_seen,
        last_event_at=iso(last_event) if last_event else None,
        event_age_ms=max(0, int((now - last_event) * 1000)) if last_event else None,
        activity=record.activity,
        open_command=open_command_of(view),
        workspace=Workspace(
            cwd=record.meta.cwd,
            workspace_source=record.meta.workspace_source,
            workspace_warning=record.meta.workspace_warning,
        ),
    )


async def job_status(call: Call, request: JobStatusRequest) -> JobStatus:
    view = await wait(call, request.job_id, request.wait_seconds)
    return describe(call.services.store, view)


async def job_result(call: Call, request: JobResultRequest) -> Envelope:
    await follow_move(call, request.job_id)
    view = await wait(call, request.job_id, request.wait_seconds)
    return (await deliver(call, view, request.detail, recheck=True)).envelope


async def job_consume_result(call: Call, request: ConsumeRequest) -> Envelope:
    await follow_move(call, request.job_id)
    view = await call.services.jobs.ask(GetJob(request.job_id))
    envelope, was_cut = await deliver(call, view, request.detail, recheck=True)
    await call.services.jobs.ask(Consume(view.record, not was_cut))
    return envelope


async def job_cancel(call: Call, request: JobRequest) -> JobStatus:
    view = await call.services.jobs.ask(Cancel(request.job_id))
    return describe(call.services.store, view)


async def job_steer(call: Call, request: SteerRequest) -> JobStatus:
    services = call.services
    view = await services.jobs.ask(GetJob(request.job_id))
    job_id = view.record.job_id
    folder = services.store.folder(job_id)
    undelivered = "".join(folder.read_corrections().values())
    refuse_oversized(services.settings, message=undelivered + request.message)
    if not (view.is_running and folder.add_correction(request.message)):
        state = "has its answer, and is ending" if view.is_running else "has finished"
        message = f'That job {state}. Send the message in a new run, with follow_up="{job_id}".'
        raise Failure("invalid_arguments", message, field="job_id", arguments={"follow_up": job_id})
    return describe(services.store, view)
