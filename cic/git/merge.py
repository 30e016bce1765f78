"""A three-way merge of trees, in the object store alone."""

import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cic.base.tasks import in_thread, together
from cic.git import index
from cic.git.command import Git
from cic.git.index import Change, Entry
from cic.git.shadow import Shadow

# What each path becomes; None deletes it.
_Edits = dict[bytes, Entry | None]


class Merge(NamedTuple):
    tree: str
    conflicts: list[bytes]
    # The paths whose changes `ours` had already.
    present: frozenset[bytes] = frozenset()


async def merge_trees(
    shadow: Shadow,
    base: str,
    ours: str,
    theirs: str,
    occupied: Collection[bytes] = (),
    only: Collection[bytes] | None = None,
) -> Merge:
    """Give `ours` plus the changes from `base` to `theirs`. A path in conflict stays as ours.

    `occupied` paths hold files that `ours` does not show, so any change to them conflicts. With
    `only`, other paths' changes are left out. No blob is read but those of the changed files.
    """
    if ours == base and not occupied and only is None:
        return Merge(theirs, [])
    git = shadow.git
    wanted, our_changes, files = await together(
        lambda: index.tree_changes(git, base, theirs),
        lambda: index.tree_changes(git, base, ours),
        lambda: index.tree_files(git, ours),
    )
    wanted = [change for change in wanted if only is None or change.path in only]
    touched = {change.path for change in wanted}
    their_moves, our_moves = await together(
        lambda: find_moves(git, wanted, touched), lambda: find_moves(git, our_changes, touched)
    )
    origins = {moved.path: path for path, moved in their_moves.items()}
    removed = {change.path: change.old for change in wanted if change.status == "D"}
    edits: _Edits = {}
    conflicts, present = touched.intersection(occupied), set()
    with tempfile.TemporaryDirectory(dir=shadow.path) as name:
        work = Path(name)
        for change in wanted:
            path, old, new = change.path, change.old.or_none(), change.new.or_none()
            our = files.get(path)
            if (moved := their_moves.get(path)) and moved.path not in files and our != old:
                # They renamed a file that we edited or deleted.
                if merged := await _merge_file(shadow, work, old, our, moved):
                    edits |= {path: None, moved.path: merged._replace(path=moved.path)}
                else:
                    conflicts |= {path, moved.path}
            elif our == new:
                present.add(path)
            elif our == old:
                edits.setdefault(path, new)
            else:
                if (moved := our_moves.get(path)) and moved.path not in touched:
                    our = moved
                elif path in origins and origins[path] not in files:
                    old = removed[origins[path]]  # Both sides made this rename.
                if not (merged := await _merge_file(shadow, work, old, our, new)):
                    conflicts.add(path)
                elif merged == our:
                    present.add(path)
                else:
                    edits[merged.path] = merged
    edits = {path: entry for path, entry in edits.items() if path not in conflicts}
    conflicts |= await in_thread(_file_and_folder_clashes, files, edits)
    gone = [files[path].removed() for path in edits if not edits[path] and path in files]
    kept = [entry for entry in edits.values() if entry and entry.path not in conflicts]
    tree = await index.edited_tree(git, ours, gone + kept)
    return Merge(tree, sorted(conflicts), frozenset(present - conflicts))


async def find_moves(
    git: Git, changes: Sequence[Change], of: Collection[bytes]
) -> dict[bytes, Entry]:
    """Find where `changes` move the paths in `of`. A file that git has pruned is not compared."""
    deleted = [change.old for change in changes if change.status == "D"]
    added = [change.new for change in changes if change.status == "A"]
    if not (added and any(entry.path in of for entry in deleted)):
        return {}
    known = await index.present(git, (entry.oid.decode() for entry in deleted + added))
    old, new = [
        await index.edited_tree(git, None, [entry for entry in side if entry.oid.decode() in known])
        for side in (deleted, added)
    ]
    renames = await index.tree_changes(git, old, new, "-M", "--diff-filter=R")
    return {change.old.path: change.new for change in renames}


def _parents(path: bytes) -> Iterator[bytes]:
    while path := os.path.dirname(path):
        yield path


def _file_and_folder_clashes(files: dict[bytes, Entry], edits: _Edits) -> set[bytes]:
    """New files whose name is a folder's, or whose folder's name is a file's."""
    paths = {path for path, entry in (files | edits).items() if entry}
    folders = {parent for path in paths for parent in _parents(path)}
    new = (path for path, entry in edits.items() if entry)
    return {path for path in new if path in folders or not paths.isdisjoint(_parents(path))}


async def _merge_file(
    shadow: Shadow, work: Path, base: Entry | None, ours: Entry | None, theirs: Entry | None
) -> Entry | None:
    """Both sides' edits, at our path. None if they conflict."""
    if not (base and ours and theirs):
        return None
    sides = {"ours": ours, "base": base, "theirs": theirs}
    if not all(side.mode.startswith(b"100") for side in sides.values()):
        return None
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if base.oid in (ours.oid, theirs.oid) or ours.oid == theirs.oid:
        return Entry(ours.path, mode, theirs.oid if ours.oid == base.oid else ours.oid)
    for name, side in sides.items():
        with (work / name).open("wb") as copy:
            await shadow.git("cat-file", "blob", side.oid, stdout=copy)
    files = [str(work / name) for name in sides]
    if (await shadow.git.attempt("merge-file", "--quiet", *files)).returncode:
        return None
    oid = await shadow.git.line("hash-object", "-w", "--no-filters", files[0])
    return Entry(ours.path, mode, oid.encode())
