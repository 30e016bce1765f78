"""A three-way merge of trees, in the object store alone."""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from cic.git import index
from cic.git.index import Entry
from cic.git.shadow import Shadow


class Merge(NamedTuple):
    tree: str
    conflicts: list[bytes]


async def merge_trees(shadow: Shadow, base: str, ours: str, theirs: str) -> Merge:
    """`ours` plus the changes from `base` to `theirs`. A path in conflict stays as ours."""
    if ours in (base, theirs):
        return Merge(theirs, [])
    with tempfile.TemporaryDirectory(dir=shadow.path) as name:
        scratch = Path(name)
        git = shadow.git.with_env(GIT_INDEX_FILE=scratch / "index")
        await git("read-tree", "-m", "-i", "--aggressive", base, ours, theirs)
        unmerged = index.parse_stages(await git("ls-files", "-z", "--unmerged"))
        entries, conflicts = [], []
        for path, sides in unmerged.items():
            merged = await _merge_file(shadow, scratch, sides)
            if not merged:
                conflicts.append(path)
            entries.append(merged or sides.get(2) or next(iter(sides.values())).removed())
        # Removals first: a file may stand where the other side has a folder.
        await index.set_entries(git, sorted(entries, key=lambda entry: entry.mode != b"0"))
        return Merge(await index.write_tree(git), conflicts)


async def _merge_file(shadow: Shadow, scratch: Path, sides: dict[int, Entry]) -> Entry | None:
    if len(sides) < 3 or not all(side.mode.startswith(b"100") for side in sides.values()):
        return None
    base, ours, theirs = sides[1], sides[2], sides[3]
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if base.oid in (ours.oid, theirs.oid) or ours.oid == theirs.oid:
        return Entry(ours.path, mode, theirs.oid if ours.oid == base.oid else ours.oid)
    files = [os.fsencode(scratch / name) for name in ("ours", "base", "theirs")]
    for side, file in zip((ours, base, theirs), files, strict=True):
        with open(file, "wb") as copy:
            await shadow.git("cat-file", "blob", side.oid, stdout=copy)
    if (await shadow.git.attempt("merge-file", "--quiet", *files)).returncode:
        return None
    oid = await shadow.git.line("hash-object", "-w", "--no-filters", files[0])
    return Entry(ours.path, mode, oid.encode())
