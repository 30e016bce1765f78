"""Repeats in a new copy what a run did in the user's ignored folders, such as adding a package.

The run's tree is untrusted input, so no link is followed in either tree.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Container
from pathlib import Path

import trio

from cic.base.digest import short_digest
from cic.base.files import read_or_empty, remove
from cic.base.paths import holds, under
from cic.git.command import split
from cic.git.files import is_folder
from cic.scratch.checkout import Scratch
from cic.scratch.mtimes import copy_mtime

_OPAQUE = "user.overlay.opaque"  # Marks a folder that hides the one below it.


def upper_layer(scratch: Scratch, folder: Path) -> Path:
    """Make the folder that takes a run's writes to a cache or environment outside the project."""
    upper = scratch.layers / f"over-{short_digest(str(folder))}"
    upper.mkdir(exist_ok=True)
    return upper


def carry_over(source: Scratch, target: Scratch, layers: Container[bytes]) -> list[bytes]:
    """Call it in a thread. `layers` are the folders that become an overlay's upper layer.

    Returns the source files that the run touched, and so may have built from before restoring them.
    """
    carrier = Carrier(source, target)
    for name in split(read_or_empty(source.placed)):
        old, new = under(source.tree, name), under(target.tree, name)
        if all(map(is_folder, (old, new))):
            carrier.carry(old, new, is_layer=name in layers)
    for old in source.layers.glob("over-*"):
        (new := target.layers / old.name).mkdir(parents=True)
        carrier.carry(old, new, is_layer=True)
    touched: list[bytes] = []
    for name in split(target.manifest.read_bytes()) if carrier.has_copied else ():
        with contextlib.suppress(OSError):
            touched += [name] * carrier.is_changed(under(source.tree, name))
    return touched


def _are_folders(*paths: Path) -> bool:
    return all(os.path.isdir(path) and not os.path.islink(path) for path in paths)


class Carrier:
    def __init__(self, source: Scratch, target: Scratch) -> None:
        self._source, self._target = source.tree, target.tree
        self._started = source.ready.stat().st_ctime_ns
        self.has_copied = False

    def is_changed(self, path: Path) -> bool:
        return path.lstat().st_ctime_ns > self._started

    def carry(self, old_top: Path, new_top: Path, *, is_layer: bool) -> None:
        folders = [(old_top, new_top, self.is_changed(old_top))]
        for old_folder, new_folder, is_touched in folders:
            trio.from_thread.check_cancelled()
            names = os.listdir(old_folder) if os.access(old_folder, os.R_OK | os.X_OK) else []
            if is_touched and not is_layer:
                for deleted in set(os.listdir(new_folder)).difference(names):
                    remove(new_folder / deleted)
            for name in names:
                old, new = old_folder / name, new_folder / name
                # What was moved here with its folder has kept its ctime.
                is_new = self.is_changed(old) or (is_touched and not os.path.lexists(new))
                if is_new and not _are_folders(old, new):
                    remove(new)
                    self._copy(old, new, is_layer=is_layer)
                if _are_folders(old, new):
                    folders.append((old, new, is_new))
            copy_mtime(old_folder, new_folder)

    def _copy(self, old: Path, new: Path, *, is_layer: bool) -> None:
        mode, self.has_copied = old.lstat().st_mode, True
        if stat.S_ISDIR(mode):
            new.mkdir()
            if is_layer and _OPAQUE in os.listxattr(old):
                os.setxattr(new, _OPAQUE, os.getxattr(old, _OPAQUE))
        elif stat.S_ISLNK(mode):
            points_at = old.readlink()
            if holds(self._source, points_at):
                points_at = self._target / points_at.relative_to(self._source)
            new.symlink_to(points_at)
        elif stat.S_ISREG(mode):
            with contextlib.suppress(PermissionError):
                shutil.copy2(old, new)
        elif is_layer and stat.S_ISCHR(mode):  # A whiteout, which marks a deleted file.
            os.mknod(new, stat.S_IFCHR, 0)
