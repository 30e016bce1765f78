"""The handler of the job list."""

from pathlib import Path

from cic.actors.dispatch import ListJobs
from cic.base.paths import project_root
from cic.base.tasks import in_thread
from cic.contract.requests import JobListRequest
from cic.contract.results import JobList
from cic.jobs.state import JobView
from cic.store.patch_state import is_pending
from cic.tools.call import Call
from cic.tools.jobs import summarize
from cic.tools.moved import adopt_strays


async def job_list(call: Call, request: JobListRequest) -> JobList:
    """List running jobs, then unapplied patches, then the rest, each newest first.

    Attempts follow the job that made them.
    """
    workspace, store = call.resolve_workspace(request.workspace_root), call.services.store
    # A damaged record names no project, so it shows in every list.
    here = (str(project_root(Path(workspace.cwd))), "")
    views = await call.services.jobs.ask(ListJobs())
    adopted = await adopt_strays(call, Path(workspace.cwd), [view.record for view in views])
    listed = [
        view
        for view in views
        if request.all_workspaces or view.record.project in here or view.record.job_id in adopted
    ]

    def urgency(view: JobView) -> int:
        if view.is_running:
            return 0
        return 1 if is_pending(store.folder(view.record.patch_job_id)) else 2

    def build() -> JobList:
        families: dict[str, list[JobView]] = {}
        for view in reversed(listed):  # Oldest first, so that a job comes before its attempts.
            families.setdefault(view.record.attempt_of or view.record.job_id, []).append(view)
        ordered = list(families.values())[::-1]
        ordered.sort(key=lambda family: min(map(urgency, family)))
        first = [view for family in ordered for view in family][: request.limit]
        jobs = [summarize(store, view) for view in first]
        return JobList(jobs=jobs, total=len(listed), workspace=workspace)

    return await in_thread(build)
