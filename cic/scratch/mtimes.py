"""Gives checked-out files the user's modification times, by which builds judge their output."""

import contextlib
import os
from collections.abc import Iterable

from cic.base.tasks import in_thread
from cic.git import index
from cic.scratch.checkout import Scratch
from cic.scratch.start import Start


async def match_mtimes(scratch: Scratch, start: Start, tree: str, paths: list[bytes]) -> None:
    """Make the user's build output count as fresh for exactly the files that it was built from."""
    snapshot, git = start.snapshot, scratch.view(start.shadow).git
    changes = await index.tree_changes(git, snapshot.tree, tree) if tree != snapshot.tree else []
    different = {*snapshot.local_values, *(change.path for change in changes)}
    if await in_thread(_set_times, scratch, start, paths, different):
        await git("update-index", "-q", "--refresh")


def _set_times(
    scratch: Scratch, start: Start, paths: Iterable[bytes], different: set[bytes]
) -> bool:
    source, target = os.fsencode(start.root) + b"/", os.fsencode(scratch.tree) + b"/"
    has_changed = False
    for path in paths:
        wanted = None
        with contextlib.suppress(OSError):
            theirs = os.lstat(source + path)
            if theirs.st_ctime_ns < start.frozen_at_ns and path not in different:
                wanted = theirs.st_mtime_ns
        if wanted is None:  # The user's file is not this one, so no output may pass for fresh.
            os.utime(target + path, follow_symlinks=False)
        elif os.lstat(target + path).st_mtime_ns != wanted:
            os.utime(target + path, ns=(wanted, wanted), follow_symlinks=False)
        else:
            continue
        has_changed = True
    return has_changed
