"""Makes the user's empty folders in a copy. Git holds none, and a test may write into one."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

from cic.base.paths import inside_any, under
from cic.git.files import can_be_folder
from cic.scratch.start import Start

_LINKS_OF_A_LEAF = 2  # Where a disk counts them, each subfolder adds a link to its parent.


def add_empty_folders(start: Start, tree: Path, parents: Iterable[bytes]) -> None:
    """Make each of the user's subfolders of `parents` that holds no file."""
    source, is_withheld = bytes(start.root) + b"/", inside_any(start.withheld, start.root)
    for parent in (b"", *parents):
        with contextlib.suppress(OSError):
            if os.lstat(source + parent).st_nlink == _LINKS_OF_A_LEAF:
                continue
            for name in _sort_entries(source, parent)[0]:
                place = under(tree, name)
                if not (os.path.lexists(place) or is_withheld(name)) and can_be_folder(place):
                    for folder in _if_empty(source, name):
                        under(tree, folder).mkdir(parents=True)


def _if_empty(source: bytes, top: bytes) -> list[bytes]:
    """List `top` and the folders in it, outermost first, or nothing if any holds a file."""
    found = [top]
    for folder in found:
        inner, has_files = _sort_entries(source, folder)
        if has_files:
            return []
        found += inner
    return found


def _sort_entries(source: bytes, folder: bytes) -> tuple[list[bytes], bool]:
    """List a folder's subfolders, and say whether it holds anything else or cannot be read."""
    try:
        with os.scandir(source + folder) as found:
            entries = [*found]
    except OSError:
        return [], True
    inner = [os.path.join(folder, e.name) for e in entries if e.is_dir(follow_symlinks=False)]
    return inner, len(inner) < len(entries)
