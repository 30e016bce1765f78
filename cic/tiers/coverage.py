"""Deciding what of a diff each pass is shown, and naming the rest."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from cic.base.paths import shown
from cic.contract.common import Omission
from cic.contract.results import Coverage
from cic.git.diff import Diff, FileDiff, Hunk, read_hunk
from cic.git.index import GITLINK
from cic.redact import redact

# The only omissions that a `pass` survives.
HARMLESS = ("generated", "binary")

_GENERATED = re.compile(
    rb"(^|/)((package-lock|npm-shrinkwrap|packages\.lock)\.json|pnpm-lock\.yaml|go\.sum"
    rb"|[^/]+\.(lock|lockb|lockfile|min\.(js|css)|(js|css)\.map|pb\.(go|cc|h))|[^/]+_pb2(_grpc)?\.pyi?"
    rb"|Package\.resolved)$"
)
# Git calls a file binary for one NUL byte, or for being UTF-16. For these, that excuses nothing.
_SOURCE = re.compile(
    rb"\.(py[iw]?|[cm]?[jt]sx?|c|h|[ch]pp|cc|cs|go|rs|java|kts?|swift|rb|php|pl|lua|sql|scala|vb"
    rb"|(ba|z)?sh|ps[dm]?1|bat|cmd|html?|css|vue|svelte|json|ya?ml|toml|xml|ini|cfg|tf|rc|md|txt)$"
    rb"|(^|/)(Makefile|Dockerfile)$",
    re.IGNORECASE,
)

Piece = tuple[FileDiff, list[Hunk]]


@dataclass
class Pass:
    pieces: list[Piece] = field(default_factory=list)
    size: int = 0

    @property
    def paths(self) -> list[bytes]:
        return [file.change.path for file, _ in self.pieces]


@dataclass
class Division:
    passes: list[Pass]
    omitted: dict[bytes, str]
    passes_needed: int

    def coverage(self) -> Coverage:
        ordered = sorted(self.omitted.items(), key=lambda item: (item[1] in HARMLESS, item[0]))
        return Coverage(
            complete=all(reason in HARMLESS for reason in self.omitted.values()),
            omitted=[Omission(path=shown(path), reason=reason) for path, reason in ordered],
            passes_needed=self.passes_needed,
        )


def divide(
    diff: Diff,
    *,
    budget: int,
    max_passes: int,
    withheld: Mapping[bytes, str],
    marked_generated: Collection[bytes],
) -> Division:
    """Source first, related files side by side; generated files only where room is left."""
    omitted = dict(withheld)
    source: list[FileDiff] = []
    generated: list[FileDiff] = []
    for file in sorted(diff.files, key=_neighbourhood):
        path = file.change.path
        if reason := _reason_to_withhold(file) or omitted.get(file.change.old.path):
            omitted.setdefault(path, reason)
        if omitted.get(path) not in (None, "submodule"):
            continue
        is_generated = path in marked_generated or _GENERATED.search(path)
        (generated if is_generated else source).append(file)

    passes: list[Pass] = []
    for file in source:
        if not _place(file, passes, budget):
            omitted[file.change.path] = "line_too_long"
    passes_needed = len(passes)
    shown_paths = {path for one in passes[:max_passes] for path in one.paths}
    for path in (path for one in passes[max_passes:] for path in one.paths):
        omitted[path] = "partly_over_budget" if path in shown_paths else "over_budget"
    del passes[max_passes:]

    for file in generated:
        size = _size(file, file.hunks)
        home = next((one for one in passes or [Pass()] if one.size + size <= budget), None)
        if home is None:
            omitted[file.change.path] = "generated"
            continue
        home.pieces.append((file, file.hunks))
        home.size += size
        passes = passes or [home]
    return Division(passes, omitted, max(passes_needed, len(passes)))


def _neighbourhood(file: FileDiff) -> tuple[bytes, ...]:
    """Sorts a test beside its subject, as far as names tell."""
    folder, name = os.path.split(file.change.path)
    subject = re.sub(rb"^test_|[._](test|spec)(?=\.)", b"", name)
    return re.sub(rb"^(src|lib|tests?|spec)(/|$)|/__tests__", b"", folder), subject, name


def _reason_to_withhold(file: FileDiff) -> str | None:
    change = file.change
    if file.is_secret:
        return "secret"
    if change.new.mode == GITLINK:
        return "submodule"
    if file.is_binary:
        is_code = change.status != "D" and (_SOURCE.search(change.path) or _is_script(file))
        return "not_text" if is_code else "binary"
    return None


def _is_script(file: FileDiff) -> bool:
    """An executable with no suffix may be either; that is too little to excuse it."""
    new = file.change.new
    return new.mode == b"100755" and b"." not in os.path.basename(new.path)


def _size(file: FileDiff, hunks: list[Hunk]) -> int:
    return len(file.header) + sum(len(hunk.header) + hunk.size for hunk in hunks)


def _place(file: FileDiff, passes: list[Pass], budget: int) -> bool:
    """Add the file, whole where a pass can hold it. False if some line fits in none."""
    whole = _size(file, file.hunks)
    groups = [file.hunks] if whole <= budget else [[hunk] for hunk in file.hunks]
    is_complete = bool(groups)
    for hunks in groups:
        size = _size(file, hunks)
        if size > budget:
            is_complete = False
            continue
        # A gap in one of the last few passes is worth filling; a longer search is quadratic.
        candidates = passes[-1:] if whole > budget else [*passes[:1], *passes[-2:]]
        home = next((one for one in reversed(candidates) if one.size + size <= budget), None)
        if home is None:
            passes.append(home := Pass())
        if home.pieces and home.pieces[-1][0] is file:
            home.pieces[-1][1].extend(hunks)
            home.size += size - len(file.header)
        else:
            home.pieces.append((file, list(hunks)))
            home.size += size
    return is_complete


def render(diff: Diff, one: Pass, masked: set[bytes]) -> str:
    """The pass as a redacted unified diff. Files with a masked value are added to `masked`."""
    parts = []
    with diff.path.open("rb") as source:
        for file, hunks in one.pieces:
            body = b"".join(hunk.header + read_hunk(source, hunk) for hunk in hunks)
            text = body.decode(errors="backslashreplace")
            parts += [file.header.decode(errors="backslashreplace"), redact(text)]
            if parts[-1] != text:
                masked.add(file.change.path)
    return "".join(parts)
