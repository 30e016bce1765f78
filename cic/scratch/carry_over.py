"""Repeats in a new copy what a run did in the user's ignored folders, such as adding a package.

The run's tree is untrusted input, so no link is followed in either tree.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path

import trio

from cic.base.digest import short_digest
from cic.base.files import read_or_empty, remove, set_mtime
from cic.base.paths import holds, is_within, under
from cic.git.command import split
from cic.git.files import can_be_folder, is_folder
from cic.scratch.checkout import Scratch
from cic.scratch.ignored import is_output
from cic.scratch.mtimes import folders_of
from cic.scratch.start import Start

_OPAQUE = "user.overlay.opaque"  # Marks a folder that hides the one below it.
# What is carried gets this time, so that a build makes it again. The run may have built it from
# files that the patch lacks. A zip file cannot hold a time before 1980.
_LONG_AGO = 316_000_000 * 10**9


def upper_layer(scratch: Scratch, folder: Path) -> Path:
    """Make the folder that takes a run's writes to a cache or environment outside the project."""
    upper = scratch.layers / f"over-{short_digest(str(folder))}"
    upper.mkdir(exist_ok=True)
    return upper


def carry_over(start: Start, target: Scratch, layers: Iterable[bytes]) -> None:
    """Call it in a thread. `layers` are the folders that become an overlay's upper layer."""
    assert start.changes_from
    carrier = Carrier(source := Scratch(start.changes_from), target)
    # A nested repository is source that the patch lacks, so no pass may rest on an edit there.
    is_source = is_within({*start.extras} - {*start.dependencies})
    is_placed, is_layer = is_within(split(read_or_empty(source.placed))), is_within(layers)
    for name in _ignored_folders(start):
        old, new = under(source.tree, name), under(target.tree, name)
        if is_layer(name) and is_folder(old) and can_be_folder(new):
            new.mkdir(parents=True, exist_ok=True)
        if all(map(is_folder, (old, new))) and is_placed(name) and not is_source(name):
            carrier.carry(
                old,
                new,
                is_layer=is_layer(name),
                is_built=is_output(target.tree, name),
                with_deletions=name in start.dependencies,
            )
    for old in source.layers.glob("over-*") if start.could_download else ():
        (new := target.layers / old.name).mkdir(parents=True)
        carrier.carry(old, new, is_layer=True, is_built=False, with_deletions=True)


def _ignored_folders(start: Start) -> set[bytes]:
    """List the dependencies, and the folders that a rule ignores.

    Git also lists an ordinary folder that holds only ignored files, and then lists those too.
    """
    names = {path.rstrip(b"/") for path in start.snapshot.ignored}
    holders = folders_of(names | {*start.dependencies})
    return {*filterfalse(is_within(start.dependencies), names - holders), *start.dependencies}


def _are_folders(*paths: Path) -> bool:
    return all(os.path.isdir(path) and not os.path.islink(path) for path in paths)


class Carrier:
    def __init__(self, source: Scratch, target: Scratch) -> None:
        self._source, self._target = source.tree, target.tree
        self._started = source.ready.stat().st_ctime_ns

    def is_changed(self, path: Path) -> bool:
        return path.lstat().st_ctime_ns > self._started

    def carry(
        self, old_top: Path, new_top: Path, *, is_layer: bool, is_built: bool, with_deletions: bool
    ) -> None:
        """Deletions are for folders that the user will install again. Any other keeps its files."""
        folders = [(old_top, new_top, self.is_changed(old_top))]
        for old_folder, new_folder, is_touched in folders:
            trio.from_thread.check_cancelled()
            names = os.listdir(old_folder) if os.access(old_folder, os.R_OK | os.X_OK) else []
            before = _LONG_AGO if is_built and is_touched else new_folder.lstat().st_mtime_ns
            if is_touched and with_deletions and not is_layer:
                for deleted in set(os.listdir(new_folder)).difference(names):
                    remove(new_folder / deleted)
            for name in names:
                old, new = old_folder / name, new_folder / name
                # What was moved here with its folder has kept its ctime.
                is_new = self.is_changed(old) or (is_touched and not os.path.lexists(new))
                if is_new and not _are_folders(old, new):
                    remove(new)
                    self._copy(old, new, with_whiteouts=is_layer and with_deletions)
                    set_mtime(new, _LONG_AGO)
                if _are_folders(old, new):
                    folders.append((old, new, is_new))
            set_mtime(new_folder, before)

    def _copy(self, old: Path, new: Path, *, with_whiteouts: bool) -> None:
        mode = old.lstat().st_mode
        if stat.S_ISDIR(mode):
            new.mkdir()
            if with_whiteouts and _OPAQUE in os.listxattr(old):
                os.setxattr(new, _OPAQUE, os.getxattr(old, _OPAQUE))
        elif stat.S_ISLNK(mode):
            points_at = old.readlink()
            if holds(self._source, points_at):
                points_at = self._target / points_at.relative_to(self._source)
            new.symlink_to(points_at)
        elif stat.S_ISREG(mode):
            with contextlib.suppress(PermissionError):
                shutil.copy2(old, new)
        elif with_whiteouts and stat.S_ISCHR(mode):  # A whiteout, which marks a deleted file.
            os.mknod(new, stat.S_IFCHR, 0)
