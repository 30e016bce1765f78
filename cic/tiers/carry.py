"""Carrying an earlier job's edits onto the user's files as they are now."""

from pathlib import Path

from cic.base.paths import shown
from cic.base.tasks import in_thread
from cic.contract.errors import Failure
from cic.contract.results import Applied
from cic.git.apply import apply_all_or_nothing, conflict
from cic.git.diff import write_diff
from cic.git.merge import Merge, merge_trees
from cic.git.repository import discover
from cic.git.shadow import Shadow
from cic.git.snapshot import Selection, take_snapshot
from cic.store.folder import JobFolder
from cic.tiers.edits import Baseline
from cic.tiers.work import Site


async def carry(shadow: Shadow, onto: str, earlier: JobFolder, baseline: Baseline) -> Merge:
    """The result borrows from `earlier`'s objects until it is packed."""
    assert baseline.result
    shadow.borrow(earlier.path / "git/objects")
    return await merge_trees(shadow, baseline.tree, onto, baseline.result)


async def apply_job(job: JobFolder, site: Site) -> Applied:
    baseline = Baseline.load(job)
    if not baseline or baseline.result in (None, baseline.tree):
        raise Failure("no_patch", "That job has no patch.", field="job_id")
    repository = await discover(Path(baseline.root), site.settings.git_timeout_seconds)
    shadow = await in_thread(Shadow.create, site.folder.path / "git", repository)
    now = (await take_snapshot(repository, shadow, Selection(as_seen=True))).tree
    merged = await carry(shadow, now, job, baseline)
    if merged.conflicts:
        raise conflict(merged.conflicts, "The patch conflicts with later edits to")
    path = shadow.path / "merged.patch"
    diff = await write_diff(shadow, now, merged.tree, path, appliable=True)
    if diff.files:
        await apply_all_or_nothing(shadow, diff)
    job.try_mark("applied")
    return Applied(
        job_id=job.job_id,
        root=baseline.root,
        files=[shown(name) for name in diff.paths],
        already_applied=not diff.files,
    )
