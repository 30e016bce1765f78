"""Telling Codex's edits from the differences that come of moving HEAD to another commit."""

from cic.base.tasks import together
from cic.git import index
from cic.git.command import Git, split
from cic.git.merge import Merge, merge_trees
from cic.git.shadow import Shadow


async def own_edits(
    shadow: Shadow, start: str, moved_to: str, left: str, *, by_checkout: bool
) -> Merge:
    """Give the tree `start` plus what Codex changed between `moved_to` and the tree `left`.

    A checkout takes the user's newer work out of the files, and a soft reset leaves it in. So a
    file in conflict is taken whole where it is nearer to the user's version than to the other.
    """
    git = shadow.git
    merged = await merge_trees(shadow, moved_to, start, left)
    if not merged.conflicts:
        return merged
    from_start, from_other, theirs = await together(
        lambda: _distances(git, start, left),
        lambda: _distances(git, moved_to, left),
        lambda: index.tree_changes(git, start, left),
    )
    # The reflog does not tell a soft reset from a hard one, but the files not edited since do.
    is_soft = not by_checkout and from_start.keys() < from_other.keys()

    def is_built_on_start(path: bytes) -> bool:
        return bool(is_soft or from_start.get(path, 0) < from_other.get(path, 0))

    taken = set(filter(is_built_on_start, merged.conflicts))
    entries = [change.new for change in theirs if change.path in taken]
    tree = await index.edited_tree(git, merged.tree, entries)
    return Merge(tree, [path for path in merged.conflicts if path not in taken])


async def _distances(git: Git, old: str, new: str) -> dict[bytes, int]:
    """Count each differing file's changed lines. A binary file counts as none."""
    rows = split(await git.without_index()("diff-tree", "-r", "-z", "--numstat", old, new))
    fields = (row.split(b"\t", 2) for row in rows)
    return {path: sum(int(n) for n in counts if n.isdigit()) for *counts, path in fields}
