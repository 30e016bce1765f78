"""Repeats in a new copy what a run did in the user's ignored folders, such as adding a package.

The run's tree is untrusted input, so no link is followed in either tree.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

import trio

from cic.base.digest import short_digest
from cic.base.files import read_or_empty, remove, set_mtime
from cic.base.paths import folders_of, holds, is_within, under
from cic.base.tasks import in_thread
from cic.git import index
from cic.git.command import split
from cic.git.files import is_folder
from cic.scratch.checkout import Scratch
from cic.scratch.ignored import is_output
from cic.scratch.start import Start

_OPAQUE = "user.overlay.opaque"  # Marks a folder that hides the one below it.
# What is carried gets this time, so that a build makes it again. The run may have built it from
# files that the patch lacks. A zip file cannot hold a time before 1980.
_LONG_AGO = 316_000_000 * 10**9
_ANY_NAME = b"/cic-any-name"
_PACKAGE_FOLDERS = (b"node_modules", b"site-packages")


def upper_layer(scratch: Scratch, folder: Path) -> Path:
    """Make the folder that takes a run's writes to a cache or environment outside the project."""
    upper = scratch.layers / f"over-{short_digest(str(folder))}"
    upper.mkdir(exist_ok=True)
    return upper


async def carry_over(start: Start, target: Scratch, layers: Container[bytes]) -> None:
    """`layers` are the folders that become an overlay's upper layer."""
    assert start.changes_from
    source = Scratch(start.changes_from)
    placed = split(read_or_empty(source.placed))
    holders = await in_thread(lambda: [*filter(is_within(placed), start.holders)])
    probes = {folder + _ANY_NAME for folder in holders}
    probes -= {*await index.ignored_among(start.shadow.git, probes)}
    ordinary = {probe.removesuffix(_ANY_NAME) for probe in probes}
    await in_thread(lambda: Carrier(start, source, target, ordinary).carry_all(placed, layers))


def _are_folders(*paths: Path) -> bool:
    return all(os.path.isdir(path) and not os.path.islink(path) for path in paths)


def _is_whiteout(path: Path) -> bool:
    """Say whether this is the device by which an overlay marks a deleted file."""
    return stat.S_ISCHR(path.lstat().st_mode)


class _Folder(NamedTuple):
    old: Path
    new: Path
    name: bytes
    is_touched: bool
    is_built: bool
    # Only there do deletions count, since the user will install those again.
    has_packages: bool


class Carrier:
    def __init__(
        self,
        start: Start,
        source: Scratch,
        target: Scratch,
        ordinary: set[bytes],
    ) -> None:
        """No rule ignores an `ordinary` folder, so only the ignored folders in it are carried."""
        self._start, self._source, self._target = start, source, target
        self._ordinary, self._dependencies = ordinary, {*start.dependencies}
        self._listed = folders_of((*start.snapshot.ignored, *start.dependencies))
        self._started = source.ready.stat().st_ctime_ns

    def carry_all(self, placed: list[bytes], layers: Container[bytes]) -> None:
        # A nested repository is source that the patch lacks, so no pass may rest on an edit there.
        is_source = is_within({*self._start.extras} - self._dependencies)
        for name in placed:
            old, new = under(self._source.tree, name), under(self._target.tree, name)
            if all(map(is_folder, (old, new))) and not is_source(name):
                is_built, has_packages = (
                    is_output(self._target.tree, name),
                    self._has_packages(name),
                )
                top = _Folder(old, new, name, self._is_changed(old), is_built, has_packages)
                self._carry(top, is_layer=name in layers)
        for old in self._source.layers.glob("over-*") if self._start.could_download else ():
            (new := self._target.layers / old.name).mkdir(parents=True)
            self._carry(_Folder(old, new, b"/", self._is_changed(old), False, True), is_layer=True)

    def _is_changed(self, path: Path) -> bool:
        return path.lstat().st_ctime_ns > self._started

    def _has_packages(self, name: bytes) -> bool:
        return name in self._dependencies or os.path.basename(name) in _PACKAGE_FOLDERS

    def _carry(self, top: _Folder, *, is_layer: bool) -> None:
        folders = [top]
        for folder in folders:
            trio.from_thread.check_cancelled()
            is_ordinary, is_touched = folder.name in self._ordinary, folder.is_touched
            names = os.listdir(folder.old) if os.access(folder.old, os.R_OK | os.X_OK) else []
            before = _LONG_AGO if folder.is_built and is_touched else folder.new.lstat().st_mtime_ns
            if is_touched and folder.has_packages and not is_layer:
                for deleted in set(os.listdir(folder.new)).difference(names):
                    remove(folder.new / deleted)
            for entry in names:
                old, new = folder.old / entry, folder.new / entry
                name = os.path.join(folder.name, os.fsencode(entry))
                if is_ordinary and not (name in self._listed and _are_folders(old)):
                    continue
                has_packages = folder.has_packages or self._has_packages(name)
                # What was moved here with its folder has kept its ctime.
                is_new = self._is_changed(old) or (is_touched and not os.path.lexists(new))
                if is_new and not _are_folders(old, new):
                    if _is_whiteout(old) and not folder.has_packages:
                        continue
                    remove(new)
                    self._copy(old, new, with_whiteouts=is_layer and has_packages)
                    set_mtime(new, _LONG_AGO)
                if _are_folders(old, new):
                    is_built = folder.is_built or (
                        is_ordinary and is_output(self._target.tree, name)
                    )
                    folders.append(_Folder(old, new, name, is_new, is_built, has_packages))
            set_mtime(folder.new, before)

    def _copy(self, old: Path, new: Path, *, with_whiteouts: bool) -> None:
        mode = old.lstat().st_mode
        if stat.S_ISDIR(mode):
            new.mkdir()
            if with_whiteouts and _OPAQUE in os.listxattr(old):
                os.setxattr(new, _OPAQUE, os.getxattr(old, _OPAQUE))
        elif stat.S_ISLNK(mode):
            points_at = old.readlink()
            if holds(self._source.tree, points_at):
                points_at = self._target.tree / points_at.relative_to(self._source.tree)
            new.symlink_to(points_at)
        elif stat.S_ISREG(mode):
            with contextlib.suppress(PermissionError):
                shutil.copy2(old, new)
        elif with_whiteouts and _is_whiteout(old):
            os.mknod(new, stat.S_IFCHR, 0)
