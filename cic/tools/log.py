"""Handlers that show what a job has done so far: its steps and its edits."""

import contextlib
import math
import sys

import trio

from cic.actors.dispatch import GetJob
from cic.base.paths import shown
from cic.base.tasks import in_thread
from cic.contract.common import Step
from cic.contract.errors import Failure
from cic.contract.requests import JobRequest, LogRequest
from cic.contract.results import FileStat, JobDiff, JobLog
from cic.jobs.live_edits import changed_paths, diff_so_far
from cic.jobs.preview import make_preview
from cic.store.folder import JobFolder
from cic.tools.call import Call
from cic.tools.jobs import open_command_of, patch_holder

PAGE_BYTES = 24_000
_LISTING_SECONDS = 10


def _page(folder: JobFolder, after: int, size: float) -> tuple[list[Step], bool]:
    """Read one page of the steps past `after`, and say whether more follow."""
    steps: list[Step] = []
    start = 0
    for step, end in folder.read_steps():
        if step.number <= after:
            start = end
        elif steps and end - start > size:
            return steps, True
        else:
            steps.append(step)
    return steps, False


async def job_log(call: Call, request: LogRequest) -> JobLog:
    services = call.services
    view = await services.jobs.ask(GetJob(request.job_id))
    folder, paths = services.store.folder(view.record.job_id), []
    size = math.inf if call.detail == "full" else PAGE_BYTES
    steps, has_more = await in_thread(_page, folder, request.after, size)
    # The steps are worth showing even if git cannot list the files.
    with trio.move_on_after(_LISTING_SECONDS), contextlib.suppress(Failure, OSError):
        scratch = services.pool.reserved_by(folder.path)
        paths = await changed_paths(folder, scratch, services.settings)
    return JobLog(
        job_id=folder.job_id,
        status=view.record.state,
        steps=steps,
        next_after=steps[-1].number if steps else request.after,
        has_more=has_more,
        current=view.record.activity.describe() if view.is_running else None,
        files=[shown(path) for path in paths],
        open_command=open_command_of(view),
    )


async def job_diff(call: Call, request: JobRequest) -> JobDiff:
    services = call.services
    view = await patch_holder(call, request.job_id)
    folder = services.store.folder(view.record.job_id)
    if view.record.meta.tier != "propose":
        raise Failure("no_patch", "That job is no delegate, so it has no edits.", field="job_id")
    if attempts := view.record.attempts:
        names = ", ".join(job_id[:8] for job_id in attempts)
        raise Failure("no_patch", f"That job's edits are its attempts': {names}.", field="job_id")
    async with call.temporary_env() as env:
        scratch = services.pool.reserved_by(folder.path)
        diff = await diff_so_far(folder, scratch, env.settings, env.folder.path)
        text = (await in_thread(make_preview, diff, sys.maxsize - 1)).text if diff else None
    stat = [
        FileStat(path=shown(file.change.path), added=file.added, removed=file.removed)
        for file in (diff.files if diff else ())
    ]
    return JobDiff(job_id=folder.job_id, status=view.record.state, stat=stat, diff=text or None)
