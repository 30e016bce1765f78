"""Looking over a tree that Codex has used, and making all of it readable to git."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import trio

from cic.base.files import open_up, remove
from cic.base.paths import under
from cic.base.tasks import first_error, in_thread
from cic.contract.errors import Failure
from cic.git.command import Git, split
from cic.git.index import Change, changed_on_disk
from cic.git.scratch import Scratch

# Codex's sandbox mounts over these names, and a cancelled run leaves them as empty folders.
_MOUNT_POINTS = (b".codex", b".agents", b".aws")


@dataclass
class Inspection:
    # What git never could carry, and why.
    aside: dict[bytes, str] = field(default_factory=dict)
    # Paths that were not checked out.
    unknown: list[bytes] = field(default_factory=list)
    was_mended: bool = False


async def inspect(
    scratch: Scratch, git: Git, dependencies: Sequence[bytes]
) -> tuple[Inspection, list[Change]]:
    """What lies in the tree, and which of the files checked out may have changed.

    Both visit every file, so they run side by side. Git's answer counts only if nothing had to be
    mended: it skips a locked folder, and waits for ever on a FIFO.
    """
    changes = None

    async def compare() -> None:
        nonlocal changes
        with contextlib.suppress(Failure):
            changes = await changed_on_disk(git)

    with first_error():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(compare)
            found = await in_thread(_walk, scratch, dependencies)
            if found.was_mended:
                nursery.cancel_scope.cancel()
    return found, await changed_on_disk(git) if found.was_mended or changes is None else changes


def _walk(scratch: Scratch, dependencies: Sequence[bytes]) -> Inspection:
    top = os.fsencode(scratch.tree)
    started = scratch.ready.stat().st_ctime_ns
    found, known = Inspection(), set(split(scratch.manifest.read_bytes()))
    folders = [top]
    for folder in folders:
        found.was_mended |= open_up(folder)
        with os.scandir(folder) as listing:
            entries = list(listing)
        name = folder[len(top) + 1 :]
        is_ours = os.path.basename(name) in _MOUNT_POINTS or os.stat(folder).st_ctime_ns <= started
        if not (entries or is_ours):
            found.aside[name + b"/"] = "empty_folder"
        for entry in entries:
            path = entry.path[len(top) + 1 :]
            if entry.name == b".git":
                if folder != top:
                    # With its repository gone, a nested project's files are ordinary files.
                    remove(under(scratch.tree, path))
                    found.aside[path], found.was_mended = "nested_repository", True
            elif entry.is_file(follow_symlinks=False) or entry.is_symlink() or path in dependencies:
                if path not in known:
                    found.unknown.append(path)
            elif entry.is_dir():
                folders.append(entry.path)
            else:
                os.unlink(entry.path)
                found.aside[path], found.was_mended = "special_file", True
    return found
