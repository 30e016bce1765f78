"""Warns of a patch that takes back the user's uncommitted work, which no commit could restore."""

from cic.base.paths import is_within, shown
from cic.git import index
from cic.git.command import Git
from cic.git.index import Entry
from cic.scratch.start import Start

_MOST_NAMED = 10


async def notes_on_reverts(git: Git, start: Start, tree: str) -> list[str]:
    """Name the files that the user had edited or added, and that `tree` has as in their HEAD."""
    committed: dict[bytes, Entry] = {}
    inner = {path + b"/": each for path, each in start.snapshot.submodules.items()}
    for prefix, (repository, snapshot) in (
        {b"": (start.repository, start.snapshot)} | inner
    ).items():
        head = snapshot.committed[0] if repository.head else repository.empty_tree
        is_reshaped = is_within(snapshot.reshaped)
        edits = await index.tree_changes(git, head, snapshot.tree) if head != snapshot.tree else []
        olds = (change.old for change in edits if not is_reshaped(change.path))
        committed |= {prefix + old.path: old._replace(path=prefix + old.path) for old in olds}
    changes = await index.tree_changes(git, start.snapshot.tree, tree) if committed else []
    moved = {change.new.oid for change in changes if change.status == "A"}
    undone = (c for c in changes if c.new == committed.get(c.path) and c.old.oid not in moved)
    names = [shown(change.path) for change in undone]
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    listed = ", ".join(names[:_MOST_NAMED])
    return [f"The patch undoes your uncommitted work in {listed}{more}."] * bool(names)
