"""The diff of two trees, written to a file and indexed, so that its size costs no memory."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from mmap import PROT_READ, mmap
from pathlib import Path
from typing import BinaryIO

from cic.base.files import create_private
from cic.base.tasks import in_thread, together
from cic.contract.common import ContextSummary
from cic.git.index import Change, Entry, parse_changes
from cic.git.shadow import Shadow
from cic.secrets.files import is_secret_file

_HUNK = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)")
# A run of a hunk's lines, or one line of any other kind.
_RUN = re.compile(rb"(?:[-+ \\].*\n){1,1000}|.*\n")
_BLOCK = 2**16
_BUFFER = 2**20  # Few reads, for the reason given in `mapped`.
_MARGIN = 1024
_CUT_HEADING = 72  # Git cuts a heading at 80 bytes, where half a secret would go unrecognised.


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
    # Where the whole hunk starts in the file.
    origin: int = 0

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
    def sides(self) -> list[Entry]:
        """The old and the new version, where there is one."""
        return [side for side in (self.change.old, self.change.new) if side.or_none()]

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


@contextmanager
def mapped(diff: Diff) -> Iterator[mmap | bytes]:
    """For `read_hunk`. Many small reads would each retake the GIL, and starve the event loop."""
    if not diff.files:  # An empty file cannot be mapped.
        yield b""
        return
    with diff.path.open("rb") as file, mmap(file.fileno(), 0, prot=PROT_READ) as source:
        yield source


def read_hunk(source: mmap | bytes, hunk: Hunk) -> tuple[bytes, bytes, bytes]:
    """The hunk's lines, between a few of those that a cut has parted from them."""
    start, end = max(hunk.origin, hunk.offset - _MARGIN), hunk.offset + hunk.size
    before, body = source[start : hunk.offset], source[hunk.offset : end]
    following = source[end : end + _MARGIN] + b"\n"
    run = _RUN.match(following) if following[0] in b"-+ " else None
    return before, body, run[0] if run else b""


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
    # Without the last option, .gitmodules could hide a submodule's change.
    command = ("diff-tree", "-r", "-M", "--ignore-submodules=none")
    trees = (old, new, "--", *pathspecs)
    form = "--binary" if appliable else "--patch"
    git = shadow.git.without_index()
    with create_private(target) as file:
        raw, _ = await together(
            lambda: git(*command, "--raw", "-z", *trees),
            lambda: git(*command, form, *trees, stdout=file),
        )
    return Diff(target, await in_thread(_index, target, raw, hunk_bytes))


def _runs(source: BinaryIO, size: int) -> Iterator[tuple[bytes, int]]:
    """Each `_RUN` and its length. Of a very long line, only the start is kept."""
    while block := source.read(size):
        whole = block.rfind(b"\n") + 1
        for run in _RUN.findall(block, 0, whole):
            yield run, len(run)
        if whole < len(block):
            line = rest = block[whole:] + source.readline(_BLOCK)
            length = len(line)
            while rest and not rest.endswith(b"\n"):
                rest = source.readline(_BLOCK)
                length += len(rest)
            yield line, length


def _index(path: Path, raw: bytes, hunk_bytes: int) -> list[FileDiff]:
    files = [FileDiff(change) for change in parse_changes(raw)]
    # A change of type is printed as a deletion and then a creation.
    sections = (file for file in files for _ in range(1 + (file.change.status == "T")))
    offset, hunk, in_header = 0, None, False
    with path.open("rb", buffering=_BUFFER) as source:
        for run, length in _runs(source, min(_BLOCK, hunk_bytes // 4 + 1)):
            if run.startswith(b"diff --git "):
                file, hunk, in_header = next(sections), None, True
                file.start = file.start if file.header else offset
            if found := _HUNK.match(run):
                heading = run.split(b"@@", 2)[2].rstrip(b"\n")
                hunk = Hunk(offset + length, int(found[1]), int(found[2]), origin=offset + length)
                hunk.heading = heading if len(heading) < _CUT_HEADING else b""
                file.hunks.append(hunk)
            elif hunk:
                if hunk.size and hunk.size + length > hunk_bytes and run[:1] != b"\\":
                    old, new = hunk.old_start + hunk.old_count, hunk.new_start + hunk.new_count
                    hunk = Hunk(offset, old, new, origin=hunk.origin)
                    file.hunks.append(hunk)
                added, removed, kept = map((b"\n" + run).count, (b"\n+", b"\n-", b"\n "))
                hunk.size += length
                hunk.old_count += kept + removed
                hunk.new_count += kept + added
                file.added += added
                file.removed += removed
            elif run.startswith((b"Binary files ", b"GIT binary patch")):
                file.is_binary, in_header = True, False
            elif in_header:
                file.header += run
            offset += length
            file.end = offset
    return files
