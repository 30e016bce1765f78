"""Saves and names what Codex left that a patch cannot carry."""

import contextlib
import os
import shutil
from collections import defaultdict
from pathlib import Path

from cic.base.files import read_or_empty, remove
from cic.base.paths import shown, under
from cic.contract.common import NotInPatch
from cic.git.command import split
from cic.git.files import is_file
from cic.scratch.checkout import Scratch

MAX_SAVED_IGNORED_BYTES = 64 * 2**20
MAX_SAVED_IGNORED_FILES = 2000
# More ignored files than this, in one folder or beside the source, were built and not written.
_FEW_IN_A_FOLDER, _FEW_IN_ALL = 5, 20
_MOST_FOLDERS_NAMED = 5


def save_aside(scratch: Scratch, aside: dict[bytes, str], beside: Path) -> list[NotInPatch]:
    """Copy the files under `beside`. Each gets an entry, but build output shares one."""

    def size(path: bytes) -> int:
        with contextlib.suppress(OSError):
            return file_of(path).lstat().st_size
        return 0

    def file_of(path: bytes) -> Path:
        return scratch.written_over(path) if path in mounted else under(scratch.tree, path)

    remove(beside)
    placed = split(read_or_empty(scratch.placed))
    mounted = {path for path in placed if is_file(scratch.written_over(path))}
    tracked = mounted and mounted.intersection(split(scratch.manifest.read_bytes()))  # Under LFS.
    aside = dict.fromkeys(mounted, "ignored") | dict.fromkeys(tracked, "filtered") | aside
    built = _build_output(scratch, [path for path, why in aside.items() if why == "ignored"])
    entries, is_built_saved = [], False
    room, slots = MAX_SAVED_IGNORED_BYTES, MAX_SAVED_IGNORED_FILES
    # The patch is not written yet, so copies may take only a part of the free space.
    free = shutil.disk_usage(scratch.tree).free // 4
    # Small files first: they are the likeliest to be written rather than built.
    for path in sorted(aside, key=lambda at: (aside[at] == "ignored", at in built, size(at), at)):
        source, target, reason = file_of(path), under(beside, path), aside[path]
        if reason == "ignored":
            room, slots = room - size(path), slots - 1
        saved_at = None
        if (reason != "ignored" or min(room, slots) >= 0) and is_file(source):
            is_copied = reason != "too_large" and size(path) <= free
            free -= size(path) * is_copied
            # A link would keep the disk as full as the file has made it.
            is_bulk = reason == "ignored" or size(path) > MAX_SAVED_IGNORED_BYTES
            if is_copied or not is_bulk or size(path) <= 4 * free:
                saved_at = _save(source, target, is_copied)
        elif reason == "filtered":
            reason = "filtered_and_deleted"
        if path in built:
            is_built_saved |= bool(saved_at)
        else:
            entries.append(NotInPatch(path=shown(path), reason=reason, saved_at=saved_at))
    if built:
        folders = sorted({*built.values()})
        names = [
            *map(shown, folders[:_MOST_FOLDERS_NAMED]),
            *["…"] * (len(folders) > _MOST_FOLDERS_NAMED),
        ]
        saved_at = shown(os.fsencode(beside)) if is_built_saved else None
        entries.append(NotInPatch(path=", ".join(names), reason="build_output", saved_at=saved_at))
    return entries


def _save(source: Path, target: Path, is_copied: bool) -> str | None:
    """Copy a file, or link it, which takes no space. One that cannot be saved is only named."""
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copy if is_copied else os.link)(source, target, follow_symlinks=False)
    except OSError:
        remove(target)
        return None
    return shown(os.fsencode(target))


def _build_output(scratch: Scratch, ignored: list[bytes]) -> dict[bytes, bytes]:
    """Pick the files that look built, each with the folder to name for it."""
    if len(ignored) <= _FEW_IN_A_FOLDER:
        return {}
    source_folders = {b""}
    for path in split(scratch.manifest.read_bytes()):
        while (path := os.path.dirname(path)) not in source_folders:
            source_folders.add(path)
    groups = defaultdict(list)
    for path in ignored:
        top = path
        while os.path.dirname(top) not in source_folders:
            top = os.path.dirname(top)
        groups[top].append(path)
    built = {
        p: top + b"/"
        for top, files in groups.items()
        if len(files) > _FEW_IN_A_FOLDER
        for p in files
    }
    if len(ignored) - len(built) > _FEW_IN_ALL:
        built = {path: (os.path.dirname(path) or b".") + b"/" for path in ignored} | built
    return built
