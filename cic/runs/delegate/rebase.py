"""Moving an earlier job's edits onto the user's files as they are now."""

from pathlib import Path

from cic.base.paths import shown
from cic.base.tasks import in_thread, together
from cic.contract.errors import Failure
from cic.contract.results import Applied
from cic.git import index
from cic.git.apply import apply_all_or_nothing, conflict
from cic.git.merge import Merge, merge_trees
from cic.git.patch import write_patch
from cic.git.repository import discover
from cic.git.shadow import Shadow
from cic.git.snapshot import Selection, Snapshot, adopt, take_snapshot
from cic.jobs.edits import Baseline
from cic.jobs.env import JobEnv
from cic.store.folder import JobFolder


async def rebase_edits(
    shadow: Shadow, now: Snapshot, earlier: JobFolder, baseline: Baseline, *, to_send: bool
) -> Merge:
    """Merge the edits of `earlier` into `now`. The result borrows its objects until it is packed.

    Files that the patch creates and the user already has join `now`, or an applied patch would
    look unapplied. Secret ones do not, if the tree is `to_send` to Codex.
    """
    assert baseline.result
    shadow.borrow(earlier.shadow / "objects")
    changes = await index.tree_changes(shadow.git, baseline.tree, baseline.result)
    unseen = {c.path: now.left_out[c.path] for c in changes if c.path in now.left_out}
    reasons = ("untracked", "too_large") if to_send else ("untracked", "too_large", "secret")
    await adopt(shadow, now, [path for path, reason in unseen.items() if reason in reasons])
    occupied = [path for path in unseen if path in now.left_out]
    merged = await merge_trees(shadow, baseline.tree, now.tree, baseline.result, occupied)
    if merged.conflicts and baseline.revises:
        # The user may have applied the patch that this one revises, and only needs the rest.
        first = await merge_trees(shadow, baseline.tree, now.tree, baseline.revises)
        if first == Merge(now.tree, []):
            return await merge_trees(shadow, baseline.revises, now.tree, baseline.result, occupied)
    return merged


async def stays_applied(shadow: Shadow, now: str, earlier: JobFolder, baseline: Baseline) -> bool:
    """Say whether cic applied the patch, and the user has not undone all of it."""
    if not (earlier.has("applied") and (result := baseline.result)):
        return False
    patched, since = await together(
        lambda: index.tree_changes(shadow.git, baseline.tree, result),
        lambda: index.tree_changes(shadow.git, baseline.tree, now),
    )
    return not {change.path for change in patched}.isdisjoint(change.path for change in since)


async def apply_job(job: JobFolder, env: JobEnv) -> Applied:
    baseline = Baseline.load(job)
    if not baseline or baseline.result in (None, baseline.tree):
        raise Failure("no_patch", "That job has no patch.", field="job_id")
    repository = await discover(Path(baseline.root), env.settings.git_timeout_seconds)
    if str(repository.root) != baseline.root:
        raise Failure("not_a_git_repo", f"{baseline.root} is no longer a repository's root.")
    shadow = await in_thread(Shadow.create, env.folder.shadow, repository)
    now = await take_snapshot(repository, shadow, Selection(as_seen=True))
    merged = await rebase_edits(shadow, now, job, baseline, to_send=False)
    if merged.conflicts:
        raise conflict(merged.conflicts, "The patch conflicts with later edits to")
    path = shadow.path / "merged.patch"
    diff = await write_patch(shadow, now.tree, merged.tree, path)
    if diff.files:
        await apply_all_or_nothing(shadow, diff)
    job.try_mark("applied")
    return Applied(
        job_id=job.job_id,
        root=baseline.root,
        files=[shown(name) for name in diff.paths],
        already_applied=not diff.files,
    )
