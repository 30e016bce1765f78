"""Taking back what a killed apply or undo had written, so that the next one starts clean."""

import time
from pathlib import Path

from cic.base.tasks import in_thread
from cic.git import index
from cic.git.apply import clear_staging, half_replaced, write_changes
from cic.git.merge import merge_trees
from cic.git.repository import Repository
from cic.git.shadow import Shadow
from cic.git.snapshot import Selection, take_snapshot
from cic.jobs.ledger import Application, from_hex
from cic.runs.delegate.rebase import take_in


async def take_back(
    entry: Application, repository: Repository, work: Path
) -> tuple[set[bytes], list[bytes]]:
    """Restore the files of an unfinished entry, keeping later edits, and delete the entry.

    Returns the paths that were restored, and those that a later edit kept from it. The checkout
    must be locked. `work` is a new folder for git.
    """
    if not entry.written:
        entry.delete()
        return set(), []
    shadow = await in_thread(Shadow.create, work, repository)
    shadow.borrow(entry.folder / "objects")
    planned = await index.tree_changes(shadow.git, entry.before, entry.after)
    moved_away = await in_thread(half_replaced, repository.root, planned)
    await in_thread(clear_staging, repository.root)
    git, written, seen_at = shadow.git, from_hex(entry.written), time.time_ns()
    now = await take_snapshot(repository, shadow, Selection(as_seen=True))
    occupied = await take_in(shadow, now, written, to_send=False)
    # Only these: with a path that was never reached, half a rename would be a conflict.
    reached = [
        c for c in await index.tree_changes(git, entry.before, now.tree) if c.path in written
    ]
    absent = [c.new for c in reached if c.status == "D" and c.path in moved_away]
    base = await index.edited_tree(git, entry.after, absent)
    only = {change.path for change in reached}
    merged = await merge_trees(shadow, base, now.tree, entry.before, occupied, only)
    if changes := await index.tree_changes(git, now.tree, merged.tree):
        await write_changes(shadow, changes, seen_at, entry.originals(reached))
    entry.delete()
    return {change.path for change in changes}, merged.conflicts
