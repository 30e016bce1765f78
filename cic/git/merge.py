"""A three-way merge of trees, in the object store alone."""

import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from cic.base.tasks import in_thread, together
from cic.git import index
from cic.git.index import Entry
from cic.git.shadow import Shadow

# What each path becomes; None deletes it.
_Edits = dict[bytes, Entry | None]


class Merge(NamedTuple):
    tree: str
    conflicts: list[bytes]


async def merge_trees(
    shadow: Shadow, base: str, ours: str, theirs: str, occupied: Collection[bytes] = ()
) -> Merge:
    """`ours` plus the changes from `base` to `theirs`. A path in conflict stays as ours.

    `occupied` paths hold files that `ours` does not show, so any change to them conflicts.
    """
    if ours in (base, theirs) and not occupied:
        return Merge(theirs, [])
    with tempfile.TemporaryDirectory(dir=shadow.path) as name:
        work = Path(name)
        git = shadow.git.with_env(GIT_INDEX_FILE=work / "index")
        wanted, their_moves, our_moves, files, _ = await together(
            lambda: index.tree_changes(git, base, theirs),
            lambda: _moves(shadow, base, theirs),
            lambda: _moves(shadow, base, ours),
            lambda: index.tree_files(git, ours),
            lambda: git("read-tree", ours),
        )
        touched = {change.path for change in wanted}
        origins = {moved.path: path for path, moved in their_moves.items()}
        removed = {change.path: change.old for change in wanted if change.status == "D"}
        edits: _Edits = {}
        conflicts = touched.intersection(occupied)
        for change in wanted:
            path, old, new = change.path, change.old.or_none(), change.new.or_none()
            our = files.get(path)
            if (moved := their_moves.get(path)) and moved.path not in files and our != old:
                # They renamed a file that we edited or deleted.
                if merged := await _merge_file(shadow, work, old, our, moved):
                    edits |= {path: None, moved.path: merged._replace(path=moved.path)}
                else:
                    conflicts |= {path, moved.path}
            elif our in (old, new):
                edits.setdefault(path, new)
            else:
                if (moved := our_moves.get(path)) and moved.path not in touched:
                    our = moved
                elif path in origins and origins[path] not in files:
                    old = removed[origins[path]]  # Both sides made this rename.
                if merged := await _merge_file(shadow, work, old, our, new):
                    edits[merged.path] = merged
                else:
                    conflicts.add(path)
        edits = {path: entry for path, entry in edits.items() if path not in conflicts}
        conflicts |= await in_thread(_file_and_folder_clashes, files, edits)
        gone = [files[path].removed() for path in edits if not edits[path] and path in files]
        kept = [entry for entry in edits.values() if entry and entry.path not in conflicts]
        await index.set_entries(git, gone + kept)
        return Merge(await index.write_tree(git), sorted(conflicts))


async def _moves(shadow: Shadow, old: str, new: str) -> dict[bytes, Entry]:
    renames = await index.tree_changes(shadow.git, old, new, "-M", "--diff-filter=R")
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
