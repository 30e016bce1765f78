"""Making room for a patch on a disk that a run has filled."""

import contextlib
import os
import stat
from pathlib import Path

from cic.base.paths import under
from cic.base.tasks import in_thread
from cic.git.command import join, split
from cic.git.shadow import Shadow
from cic.git.snapshot import MAX_UNTRACKED_BYTES
from cic.scratch.checkout import Scratch

_WORTH_DELETING = 2**20


async def delete_largest(scratch: Scratch, shadow: Shadow) -> bytes | None:
    """Delete the largest new file that no patch would hold, and return its path."""
    sizes = await in_thread(_large_files, scratch.tree)
    known = set(split(scratch.manifest.read_bytes()))
    new = [path for path in sizes if path not in known]
    request = join(b"./" + path for path in new)
    check = ("check-ignore", "--no-index", "-z", "--stdin")
    listed = (await scratch.view(shadow).git.attempt(*check, stdin=request)).stdout if new else b""
    ignored = {path[2:] for path in split(listed)}
    spare = [path for path in new if path in ignored or sizes[path] > MAX_UNTRACKED_BYTES]
    # What commands left in their temporary folder goes first.
    if temporary := await in_thread(_large_files, scratch.temp):
        largest = max(temporary, key=temporary.__getitem__)
        under(scratch.temp, largest).unlink()
        return b"$TMPDIR/" + os.path.basename(largest)
    if not spare:
        return None
    largest = max(spare, key=sizes.__getitem__)
    under(scratch.tree, largest).unlink()
    return largest


def _large_files(top: Path) -> dict[bytes, int]:
    sizes = {}
    for folder, _, names in os.walk(os.fsencode(top)):
        for path in (os.path.join(folder, name) for name in names):
            with contextlib.suppress(OSError):
                found = os.lstat(path)
                if stat.S_ISREG(found.st_mode) and found.st_size >= _WORTH_DELETING:
                    sizes[os.path.relpath(path, os.fsencode(top))] = found.st_size
    return sizes
