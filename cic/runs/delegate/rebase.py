"""Moving an earlier job's edits onto the user's files as they are now."""

from collections.abc import Collection

from cic.base.paths import is_within, under
from cic.base.tasks import together
from cic.git import index
from cic.git.files import is_file
from cic.git.merge import Merge, merge_trees
from cic.git.shadow import Shadow
from cic.git.snapshot import Snapshot, adopt
from cic.jobs.baseline import Baseline
from cic.jobs.ledger import read_ledger
from cic.store.folder import JobFolder


async def rebase_edits(
    shadow: Shadow,
    now: Snapshot,
    earlier: JobFolder,
    baseline: Baseline,
    *,
    to_send: bool,
    only: Collection[bytes] | None = None,
) -> Merge:
    """Merge the edits of `earlier` into `now`, or with `only`, its edits to those paths.

    The result borrows the job's objects until it is packed.
    """
    assert baseline.result
    shadow.borrow(earlier.shadow / "objects")
    git, base = shadow.git, baseline.tree
    changes = await index.tree_changes(git, base, baseline.result)
    first = await index.tree_changes(git, base, baseline.revises) if baseline.revises else []
    occupied = await take_in(shadow, now, {c.path for c in (*changes, *first)}, to_send=to_send)
    if baseline.revises and now.tree != base:
        # Where the user has applied the patch that this one revises, only the rest is needed.
        present = (await merge_trees(shadow, base, now.tree, baseline.revises)).present
        base = await index.edited_tree(git, base, [c.new for c in first if c.path in present])
    return await merge_trees(shadow, base, now.tree, baseline.result, occupied, only)


async def take_in(
    shadow: Shadow, now: Snapshot, paths: Collection[bytes], *, to_send: bool
) -> list[bytes]:
    """Add to `now` the user's files at `paths` that it left out, and list those that it cannot.

    Without them an applied patch would look unapplied. Secret and ignored ones stay out of a tree
    that is `to_send` to Codex.
    """
    reasons = ["untracked", "too_large"]
    if not to_send:
        reasons += ["secret", "ignored"]
        ignored = filter(is_within(now.ignored), paths)
        now.left_out |= {path: "ignored" for path in ignored if is_file(under(shadow.root, path))}
    await adopt(shadow, now, [path for path in paths if now.left_out.get(path) in reasons])
    return [path for path in paths if path in now.left_out]


async def stays_applied(shadow: Shadow, now: str, earlier: JobFolder, baseline: Baseline) -> bool:
    """Say whether cic applied the patch to these files, and the user has not undone all of it."""
    if not (earlier.has("applied") and (result := baseline.result)):
        return False
    if (entries := read_ledger(earlier)) and not any(one.is_in(shadow.root) for one in entries):
        return False
    patched, since = await together(
        lambda: index.tree_changes(shadow.git, baseline.tree, result),
        lambda: index.tree_changes(shadow.git, baseline.tree, now),
    )
    return not {change.path for change in patched}.isdisjoint(change.path for change in since)
