"""The diff of two trees, written to a file and indexed, so that its size costs no memory."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from cic.base.files import create_private
from cic.base.tasks import in_thread, together
from cic.contract.common import ContextSummary
from cic.git.index import Change, parse_changes
from cic.git.shadow import Shadow
from cic.secret_files import is_secret_file

_HUNK = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)")
_BLOCK = 2**16


@dataclass(slots=True)
class Hunk:
    """Whole lines of one hunk. A large hunk is indexed as several."""

    offset: int
    old_start: int
    new_start: int
    heading: bytes = b""
    size: int = 0
    old_count: int = 0
    new_count: int = 0

    @property
    def header(self) -> bytes:
        ranges = (self.old_start, self.old_count, self.new_start, self.new_count)
        return b"@@ -%d,%d +%d,%d @@%s\n" % (*ranges, self.heading)


@dataclass(slots=True)
class FileDiff:
    change: Change
    start: int = 0
    end: int = 0
    header: bytes = b""
    hunks: list[Hunk] = field(default_factory=list)
    is_binary: bool = False
    added: int = 0
    removed: int = 0

    @property
    def is_secret(self) -> bool:
        names = {self.change.old.path, self.change.path}
        return any(is_secret_file(os.fsdecode(name)) for name in names)


@dataclass(frozen=True)
class Diff:
    path: Path
    files: list[FileDiff]

    @property
    def paths(self) -> list[bytes]:
        """Every path touched: both names of a renamed file."""
        changes = [file.change for file in self.files]
        return sorted({path for change in changes for path in (change.old.path, change.path)})

    @property
    def summary(self) -> ContextSummary:
        return ContextSummary(
            files_changed=len(self.files),
            lines_added=sum(file.added for file in self.files),
            lines_removed=sum(file.removed for file in self.files),
        )


def read_hunk(source: BinaryIO, hunk: Hunk) -> bytes:
    source.seek(hunk.offset)
    return source.read(hunk.size)


async def write_diff(
    shadow: Shadow,
    old: str,
    new: str,
    target: Path,
    *,
    hunk_bytes: int = sys.maxsize,
    pathspecs: Sequence[str] = (),
    appliable: bool = False,
) -> Diff:
    command, trees = ("diff-tree", "-r", "-M"), (old, new, "--", *pathspecs)
    form = "--binary" if appliable else "--patch"
    with create_private(target) as file:
        raw, _ = await together(
            lambda: shadow.git(*command, "--raw", "-z", *trees),
            lambda: shadow.git(*command, form, *trees, stdout=file),
        )
    return Diff(target, await in_thread(_index, target, raw, hunk_bytes))


def _lines(source: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Each line's first block, and its whole length."""
    read = partial(source.readline, _BLOCK)
    for start in iter(read, b""):
        length, block = len(start), start
        while len(block) == _BLOCK and not block.endswith(b"\n"):
            block = read()
            length += len(block)
        yield start, length


def _index(path: Path, raw: bytes, hunk_bytes: int) -> list[FileDiff]:
    files = [FileDiff(change) for change in parse_changes(raw)]
    # A change of type is printed as a deletion and then a creation.
    sections = (file for file in files for _ in range(1 + (file.change.status == "T")))
    offset, hunk, in_header = 0, None, False
    with path.open("rb") as source:
        for line, length in _lines(source):
            sign = line[:1]
            if line.startswith(b"diff --git "):
                file, hunk, in_header = next(sections), None, True
                file.start = file.start if file.header else offset
            if sign == b"@" and (found := _HUNK.match(line)):
                heading = line.split(b"@@", 2)[2].rstrip(b"\n")
                hunk = Hunk(offset + length, int(found[1]), int(found[2]), heading)
                file.hunks.append(hunk)
            elif hunk:
                if hunk.size and hunk.size + length > hunk_bytes and sign != b"\\":
                    old, new = hunk.old_start + hunk.old_count, hunk.new_start + hunk.new_count
                    hunk = Hunk(offset, old, new)
                    file.hunks.append(hunk)
                hunk.size += length
                if sign == b"+":
                    hunk.new_count += 1
                    file.added += 1
                elif sign == b"-":
                    hunk.old_count += 1
                    file.removed += 1
                elif sign == b" ":
                    hunk.old_count += 1
                    hunk.new_count += 1
            elif line.startswith((b"Binary files ", b"GIT binary patch")):
                file.is_binary, in_header = True, False
            elif in_header:
                file.header += line
            offset += length
            file.end = offset
    return files
