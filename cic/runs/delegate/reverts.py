"""Warns of a patch that takes back the user's uncommitted work, which no commit could restore."""

from cic.base.paths import is_within, shown
from cic.git import index
from cic.git.command import Git
from cic.scratch.start import Start

_MOST_NAMED = 10


async def notes_on_reverts(git: Git, start: Start, tree: str) -> list[str]:
    """Name the files that the user had edited or added, and that `tree` has as in their HEAD."""
    snapshot, repository = start.snapshot, start.repository
    head = snapshot.committed[0] if repository.head else repository.empty_tree
    if head == snapshot.tree:
        return []
    committed = {c.path: c.old for c in await index.tree_changes(git, head, snapshot.tree)}
    is_reshaped = is_within(snapshot.reshaped)
    names = [
        shown(change.path)
        for change in await index.tree_changes(git, snapshot.tree, tree)
        if change.new == committed.get(change.path) and not is_reshaped(change.path)
    ]
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    listed = ", ".join(names[:_MOST_NAMED])
    return [f"The patch undoes your uncommitted work in {listed}{more}."] * bool(names)
