"""Deciding what of a diff each pass is shown, and naming the rest."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from mmap import mmap
from typing import NamedTuple

from cic.base.paths import shown
from cic.contract.common import Omission
from cic.contract.requests import MOST_PASSES
from cic.contract.results import Coverage
from cic.git.diff import Diff, FileDiff, Hunk, mapped, read_hunk
from cic.runs.review.triage import Triage
from cic.secrets.redact import redact_diff

# The only omissions that a `pass` survives.
HARMLESS = ("generated", "binary")

_TEST_MARK = re.compile(rb"^test_|(?:[._](?:test|spec)|(?<=[a-z])Tests?)(?=\.)")
_DATA_SUFFIX = re.compile(rb"(?i)\.([ct]sv|(nd|geo)?jsonl?|txt|log|dat|out|xml|svg|snap)\Z")


class _Part(NamedTuple):
    """A file's header or one hunk, as Codex would see it. Without text, only its size is known."""

    size: int
    text: bytes = b""
    is_masked: bool = False


_Piece = tuple[bytes, _Part, list[_Part]]  # A path, its header and some of its hunks.


@dataclass
class Pass:
    files: dict[bytes, list[_Part]] = field(default_factory=dict)
    size: int = 0

    @property
    def text(self) -> str:
        return b"".join(part.text for parts in self.files.values() for part in parts).decode()

    def cost(self, pieces: list[_Piece]) -> int:
        return sum(
            sum(part.size for part in hunks) + (0 if path in self.files else header.size)
            for path, header, hunks in pieces
        )

    def add(self, pieces: list[_Piece]) -> None:
        self.size += self.cost(pieces)
        for path, header, hunks in pieces:
            self.files.setdefault(path, [header]).extend(hunks)


@dataclass
class ReviewPasses:
    passes: list[Pass]
    omitted: dict[bytes, str]
    passes_needed: int

    @property
    def redacted_paths(self) -> list[bytes]:
        files = [file for one in self.passes for file in one.files.items()]
        masked = {path for path, parts in files if any(part.is_masked for part in parts)}
        return sorted(masked | {path for path, why in self.omitted.items() if why == "secret"})

    def coverage(self) -> Coverage:
        ordered = sorted(self.omitted.items(), key=lambda item: (item[1] in HARMLESS, item[0]))
        return Coverage(
            complete=all(reason in HARMLESS for reason in self.omitted.values()),
            omitted=[Omission(path=shown(path), reason=reason) for path, reason in ordered],
            passes_needed=self.passes_needed,
        )


def hunk_limit(budget: int) -> int:
    """Large hunks are cut to this. Masks and escapes can make text four times as long."""
    return budget // 6


def divide(
    diff: Diff, triage: Triage, untracked: Collection[bytes], *, budget: int, max_passes: int
) -> ReviewPasses:
    """Fill the passes: tracked source, new source, data, then generated files if room is left."""
    omitted = dict(triage.omitted)
    data = [file for file in triage.source if _is_data(file)]
    code = sorted(
        _families([file for file in triage.source if not _is_data(file)]),
        key=lambda family: all(file.change.path in untracked for file in family),
    )
    with mapped(diff) as source:
        packer = _Packer(source, budget)
        for families in (code, [[file] for file in data]):
            # Oversized files last, so that one of them does not crowd out every small one.
            for file in [file for family in families for file in packer.keep(family)]:
                if not packer.spread(file):
                    omitted[file.change.path] = "line_too_long"

        passes, surplus = packer.passes[:max_passes], packer.passes[max_passes:]
        seen = {path for one in passes for path in one.files}
        for path in (path for one in surplus for path in one.files):
            omitted[path] = "partly_over_budget" if path in seen else "over_budget"

        homes = passes or [Pass()]
        for file in triage.generated:
            home = min(homes, key=lambda one: one.size)
            pieces = packer.whole([file], budget - home.size, exact=True)
            if pieces:
                home.add(pieces)
            else:
                omitted[file.change.path] = "generated"
    passes = [one for one in homes if one.files]
    return ReviewPasses(passes, omitted, len(passes) + len(surplus))


def _is_data(file: FileDiff) -> bool:
    return file.change.status in "AD" and bool(_DATA_SUFFIX.search(file.change.path))


def _families(files: list[FileDiff]) -> Iterator[list[FileDiff]]:
    """Folder by folder: a file with its header file and its tests, as far as names tell."""
    names = {file.change.path: os.path.split(file.change.path) for file in files}
    folders: Mapping[bytes, bytes] = {
        _subject(name): folder for folder, name in names.values() if not _TEST_MARK.search(name)
    }

    def family(file: FileDiff) -> tuple[bytes, bytes]:
        folder, name = names[file.change.path]
        subject = _subject(name)
        return folders.get(subject, folder) if _TEST_MARK.search(name) else folder, subject

    return (list(members) for _, members in groupby(sorted(files, key=family), family))


def _subject(name: bytes) -> bytes:
    return os.path.splitext(_TEST_MARK.sub(b"", name))[0]


@dataclass
class _Packer:
    """Fills passes by the size of the redacted text, which is what gets sent."""

    source: mmap | bytes
    budget: int
    passes: list[Pass] = field(default_factory=list)

    @property
    def _is_only_counting(self) -> bool:
        """Whether the last two passes can never run, so that their text is not needed."""
        return len(self.passes) >= MOST_PASSES + 2

    def keep(self, family: list[FileDiff]) -> list[FileDiff]:
        """Place these together, or else each whole. Returns those too large for one pass."""
        if pieces := self.whole(family, self.budget, exact=not self._is_only_counting):
            # A gap in the first or a recent pass is worth filling; a longer search is quadratic.
            first = [] if self._is_only_counting else self.passes[:1]
            self._place(pieces, [*reversed(self.passes[-2:]), *first])
            return []
        return family if len(family) == 1 else [f for one in family for f in self.keep([one])]

    def spread(self, file: FileDiff) -> bool:
        """Place a file hunk by hunk. False if some line fits in no pass."""
        header, placed = _header(file), 0
        for hunk in file.hunks:
            exact = hunk.size <= self.budget and not self._is_only_counting
            part = self._part(hunk, exact)
            if header.size + part.size <= self.budget:
                self._place([(file.change.path, header, [part])], self.passes[-1:])
                placed += 1
        return 0 < placed == len(file.hunks)

    def whole(self, files: list[FileDiff], room: int, *, exact: bool) -> list[_Piece]:
        """All of these files, or nothing if they do not fit in `room`."""
        if sum(file.end - file.start for file in files) > room:
            return []
        pieces = [
            (file.change.path, _header(file), [self._part(hunk, exact) for hunk in file.hunks])
            for file in files
        ]
        return pieces if Pass().cost(pieces) <= room else []

    def _place(self, pieces: list[_Piece], candidates: list[Pass]) -> None:
        fitting = (one for one in candidates if one.size + one.cost(pieces) <= self.budget)
        if (home := next(fitting, None)) is None:
            self.passes.append(home := Pass())
        home.add(pieces)

    def _part(self, hunk: Hunk, exact: bool) -> _Part:
        if not exact:
            return _Part(len(hunk.header) + hunk.size)
        # A secret's name may lie just across a cut, so mask with those lines and then drop them.
        before, body, after = map(_decoded, read_hunk(self.source, hunk))
        header = _decoded(hunk.header)
        first, *lines = redact_diff(header + before + body + after).split("\n")
        kept = lines[before.count("\n") :][: body.count("\n")]
        text = "\n".join([first, *kept, ""])
        encoded = text.encode()
        return _Part(len(encoded), encoded, text != header + body)


def _header(file: FileDiff) -> _Part:
    text = _decoded(file.header).encode()
    return _Part(len(text), text)


def _decoded(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")
