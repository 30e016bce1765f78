"""A diff that `git apply` can read. For two kinds of change, git's own output is not."""

import os
import re
from pathlib import Path

from cic.base.files import create_private
from cic.base.tasks import in_thread
from cic.git.diff import Diff, write_diff
from cic.git.index import SYMLINK, Change
from cic.git.shadow import Shadow

_BLOCK = 2**20


async def write_patch(shadow: Shadow, old: str, new: str, target: Path) -> Diff:
    diff = await write_diff(shadow, old, new, target, appliable=True)
    if any(_repair(file.change) for file in diff.files):
        await in_thread(_rewrite, diff)
    return diff


def _repair(change: Change) -> tuple[re.Pattern[bytes], bytes] | None:
    """A header line, and the template that replaces it."""
    old, new = change.old, change.new
    if change.status == "R" and old.mode == SYMLINK and old.oid == new.oid:
        # Unless told that a link goes away, git refuses to write a folder in its place.
        index = b"index %s..%s %s\n" % (old.oid, new.oid, SYMLINK)
        return re.compile(rb"(?m)^rename to .*\n"), rb"\g<0>" + index
    if change.status != "R" and b" /" in new.path and b"\\" not in new.path:
        # Unquoted, git cannot tell where the first name ends. A backslash has it quoted already.
        header = re.escape(b"diff --git a/%s b/%s\n" % (new.path, new.path))
        return re.compile(rb"(?m)^" + header), b'diff --git "a/%s" "b/%s"\n' % (new.path, new.path)
    return None


def _rewrite(diff: Diff) -> None:
    repaired = diff.path.with_suffix(".repaired")
    with diff.path.open("rb") as source, create_private(repaired) as target:
        for file in diff.files:
            size, file.start = file.end - file.start, target.tell()
            if repair := _repair(file.change):
                target.write(repair[0].sub(repair[1], source.read(size)))
            else:
                for done in range(0, size, _BLOCK):
                    target.write(source.read(min(_BLOCK, size - done)))
            shift = target.tell() - file.end
            for hunk in file.hunks:
                hunk.offset, hunk.origin = hunk.offset + shift, hunk.origin + shift
            file.end = target.tell()
    os.replace(repaired, diff.path)
