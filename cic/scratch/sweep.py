"""Making a used scratch tree fit for the next run."""

import os
from pathlib import Path

from cic.git.command import split
from cic.scratch.checkout import Scratch


def sweep(scratch: Scratch) -> None:
    """Delete all that a run made or touched, and record the size of what is left.

    `git clean` would miss nested `.git` folders, FIFOs and changed modes. No command can set
    a ctime, so it tells what was touched.
    """
    scratch.clear_run()
    checked_out = scratch.manifest.stat().st_ctime_ns
    known = set(split(scratch.manifest.read_bytes()))
    top = os.fsencode(scratch.tree)
    folder_mode = _fresh_folder_mode(scratch)
    folders, size = [top], 0
    for folder in folders:
        os.chmod(folder, folder_mode)
        with os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                    continue
                found = entry.stat(follow_symlinks=False)
                if found.st_ctime_ns < checked_out and entry.path[len(top) + 1 :] in known:
                    size += found.st_blocks * 512
                else:
                    os.unlink(entry.path)
    for folder in reversed(folders[1:]):
        with os.scandir(folder) as entries:
            is_empty = next(entries, None) is None
        if is_empty:
            os.rmdir(folder)
    scratch.swept.write_text(str(size + _size_of(scratch.cache)))


def _size_of(top: Path) -> int:
    folders, size = [str(top)] if top.exists() else [], 0
    for folder in folders:
        with os.scandir(folder) as entries:
            for entry in entries:
                size += entry.stat(follow_symlinks=False).st_blocks * 512
                folders += [entry.path] if entry.is_dir(follow_symlinks=False) else []
    return size


def _fresh_folder_mode(scratch: Scratch) -> int:
    scratch.temp.mkdir()
    mode = scratch.temp.stat().st_mode
    scratch.temp.rmdir()
    return mode
