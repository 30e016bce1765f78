"""Gives checked-out files the user's modification times, by which builds judge their output.

The slot keeps the user's index as it was then. So next time git finds what the user has changed,
and only those files and the rewritten ones are looked at.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cic.base.files import remove, set_mtime
from cic.base.paths import folders_of, under
from cic.base.tasks import in_thread
from cic.git import index
from cic.git.command import join, split
from cic.scratch.checkout import Checkout, Scratch
from cic.scratch.start import Start

_MOST_NAMED = 20  # Git compares every file with every name.


@dataclass
class Unmatched:
    """What cannot have the user's times, and so must be newer than their output."""

    # Oldest first: those that the user has touched since the snapshot, then those of a patch.
    files: list[bytes]
    # Those, and the files that the patch deletes.
    paths: set[bytes]


async def changed_since_matched(scratch: Scratch, start: Start) -> set[bytes] | None:
    """List the paths whose times may no longer be the user's, or None if any may. Ask only once."""
    if not (scratch.matched.exists() and scratch.unmatched.exists()):
        remove(scratch.matched)
        return None
    git = start.shadow.git.with_env(GIT_INDEX_FILE=scratch.matched)
    done = await git.attempt("diff-files", "--name-only", "-z", "--ignore-submodules=all")
    remove(scratch.matched)
    return None if done.returncode else {*split(done.stdout + scratch.unmatched.read_bytes())}


async def match_mtimes(
    scratch: Scratch, start: Start, tree: str, checkout: Checkout, changed: set[bytes] | None
) -> Unmatched:
    """Make the user's build output count as fresh for exactly the files that it was built from."""
    snapshot, git = start.snapshot, scratch.view(start.shadow).git
    changes = await index.tree_changes(git, snapshot.tree, tree) if tree != snapshot.tree else []
    different = {*snapshot.local_values, *(change.path for change in changes)}
    paths: Iterable[bytes] = checkout.paths
    if changed is not None and checkout.rewritten is not None:
        paths = filter((changed | checkout.rewritten | different).__contains__, paths)
    is_new = checkout.rewritten is None
    touched, unmatched = await in_thread(_set_times, scratch, start, paths, different, is_new)
    if len(touched) > _MOST_NAMED:
        await git("update-index", "-q", "--refresh")
    elif touched:
        await git("add", "--refresh", "--", *(b":(literal)" + path for path in touched))
    theirs = await in_thread(oldest_first, start.root, {*unmatched} - different)
    patched = start.shadow.in_edit_order(different.intersection(unmatched))
    return Unmatched([*theirs, *patched], {*unmatched, *different})


def match_folders(root: Path, tree: Path, folders: Iterable[bytes], unmatched: Unmatched) -> None:
    """Give filled folders the user's times, or the present where applying would change an entry."""
    source, target = os.fsencode(root) + b"/", os.fsencode(tree) + b"/"
    made_or_pruned = (
        folder
        for folder in folders_of(unmatched.paths)
        if not (os.path.isdir(source + folder) and os.path.isdir(target + folder))
    )
    renewed = {*map(os.path.dirname, (*unmatched.paths, *made_or_pruned))}
    for folder in folders:
        if folder in renewed:
            os.utime(target + folder, follow_symlinks=False)
        else:
            copy_mtime(source + folder, target + folder)


def oldest_first(root: Path, paths: Iterable[bytes]) -> list[bytes]:
    return sorted(paths, key=lambda path: _mtime(under(root, path)))


def copy_mtime(source: bytes | Path, target: bytes | Path) -> None:
    """Give a filled folder its source's time: it can be a build's target, as `dist` often is."""
    set_mtime(target, _mtime(source))


def _mtime(path: bytes | Path) -> int:
    try:
        return os.lstat(path).st_mtime_ns
    except OSError:
        return 0


def _set_times(
    scratch: Scratch, start: Start, paths: Iterable[bytes], different: set[bytes], is_new: bool
) -> tuple[list[bytes], list[bytes]]:
    """Set the times, and record their source. Lists the files that were set, and that were not."""
    source, target = os.fsencode(start.root) + b"/", os.fsencode(scratch.tree) + b"/"
    matched, unmatched = [], []
    for path in paths:
        wanted = None
        with contextlib.suppress(OSError):
            theirs = os.lstat(source + path)
            if theirs.st_ctime_ns < start.frozen_at_ns and path not in different:
                wanted = theirs.st_mtime_ns
        if wanted is None:  # The user's file is not this one.
            unmatched.append(path)
        elif is_new or os.lstat(target + path).st_mtime_ns != wanted:
            os.utime(target + path, ns=(wanted, wanted), follow_symlinks=False)
            matched.append(path)
    scratch.unmatched.write_bytes(join(unmatched))
    shutil.copy2(start.shadow.path / "index", scratch.matched)
    return matched, unmatched
