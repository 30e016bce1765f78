"""Checking a finding's file and line against the reviewed revision."""

import os
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cic.base.paths import shown
from cic.base.tasks import in_thread
from cic.contract.common import Finding, Location, ReviewFinding
from cic.git.blobs import scan_blobs
from cic.git.diff import FileDiff
from cic.git.index import GITLINK, Entry, tree_files
from cic.runs.review.plan import ReviewPlan
from cic.secrets.files import is_secret_file
from cic.secrets.redact import sanitize

_MOST_EXCERPTS = 100
_CONTEXT_LINES = 2
_LONGEST_EXCERPT = 12
_REDACTION_REACH = 8  # Lines around an excerpt, which may hold a secret's name or label.
_LINE_BYTES = 1000
_NO_EXCERPT = ("secret", "denied", "filtered", "binary", "not_text")


@dataclass
class _File:
    """A file that findings point at."""

    oid: bytes | None
    change: FileDiff | None
    is_quotable: bool
    findings: list[ReviewFinding] = field(default_factory=list)


def unlocated(findings: Sequence[Finding]) -> list[ReviewFinding]:
    return [ReviewFinding(**dict(finding), location="not_found") for finding in findings]


async def locate(findings: list[ReviewFinding], plan: ReviewPlan, cwd: Path) -> None:
    """Fill in `location` and `excerpt`, and spell `file` from the repository root."""
    if not any(finding.file for finding in findings):
        return
    tree = await tree_files(plan.shadow.git, plan.tree)
    by_blob: dict[bytes, list[_File]] = {}
    for file in await in_thread(_files, findings, plan, cwd, tree):
        for finding in file.findings:
            finding.location = _location(finding, file.change, 0)
        if file.oid and any(finding.line for finding in file.findings):
            by_blob.setdefault(file.oid, []).append(file)
    worst = {id(finding) for finding in findings[:_MOST_EXCERPTS]}

    def check(oid: bytes, blocks: Iterator[bytes]) -> None:
        files = by_blob[oid]
        quoted = [
            (finding, _excerpt_range(finding.line, finding.line_end))
            for file in files
            for finding in file.findings
            if file.is_quotable and finding.line and id(finding) in worst
        ]
        count, lines = _read_lines(blocks, {n for _, span in quoted for n in _widened(span)})
        for file in files:
            for finding in file.findings:
                finding.location = _location(finding, file.change, count)
        for finding, span in quoted:
            if finding.location != "not_found":
                finding.excerpt = _excerpt(lines, span)

    await scan_blobs(plan.shadow.git, by_blob, check)


def _files(
    findings: list[ReviewFinding], plan: ReviewPlan, cwd: Path, tree: dict[bytes, Entry]
) -> Collection[_File]:
    changed = {shown(file.change.path): file for file in plan.diff.files}
    blobs = {shown(path): entry for path, entry in tree.items() if entry.mode != GITLINK}
    files: dict[str, _File] = {}
    for finding in findings:
        spellings = _spellings(finding.file, plan.shadow.root, cwd) if finding.file else []
        known = (name for names in (changed, blobs) for name in spellings if name in names)
        if (name := next(known, None)) is None:
            continue
        change, blob = changed.get(name), blobs.get(name)
        reason = plan.division.omitted.get(change.change.path) if change else None
        is_hidden = not blob or is_secret_file(name) or plan.is_denied(blob.path)
        file = _File(blob.oid if blob else None, change, not (is_hidden or reason in _NO_EXCERPT))
        finding.file = name
        files.setdefault(name, file).findings.append(finding)
    return files.values()


def _spellings(given: str, root: Path, cwd: Path) -> list[str]:
    """The names from the root that Codex may have meant, likeliest first."""
    bare = given[2:] if given.startswith(("a/", "b/")) else given
    paths = (os.path.join(root, given), os.path.join(cwd, given), os.path.join(root, bare))
    return [os.path.normpath(path).removeprefix(os.path.join(root, "")) for path in paths]


def _read_lines(blocks: Iterator[bytes], wanted: set[int]) -> tuple[int, dict[int, bytes]]:
    """How many lines there are, and the start of each wanted one."""
    lines: dict[int, bytes] = {}
    number, is_open = 1, False
    for block in blocks:
        last = number + block.count(b"\n")
        if here := [n for n in wanted if number <= n <= last]:
            pieces = block.split(b"\n")
            for n in here:
                lines[n] = (lines.get(n, b"") + pieces[n - number])[:_LINE_BYTES]
        number, is_open = last, not block.endswith(b"\n")
    count = number - 1 + is_open
    return count, {n: line for n, line in lines.items() if n <= count}


def _location(finding: Finding, file: FileDiff | None, line_count: int) -> Location:
    first = finding.line
    if first is None:
        return "in_diff" if file else "in_file"
    if file and file.change.status == "D":
        return "in_diff" if 0 < first <= file.removed else "not_found"
    if not 0 < first <= line_count:
        return "not_found"
    # An end past the file is invented, and must not stretch the finding into the diff.
    last = (
        finding.line_end if finding.line_end and first < finding.line_end <= line_count else first
    )
    hunks = file.hunks if file else []
    after = bisect_right(hunks, first, key=lambda hunk: hunk.new_start + hunk.new_count)
    overlaps = after < len(hunks) and hunks[after].new_start <= last
    return "in_diff" if overlaps else "in_file"


def _excerpt_range(line: int, line_end: int | None) -> range:
    first = line - _CONTEXT_LINES
    return range(first, max(line, line_end or 0) + _CONTEXT_LINES + 1)[:_LONGEST_EXCERPT]


def _widened(span: range) -> range:
    return range(span.start - _REDACTION_REACH, span.stop + _REDACTION_REACH)


def _excerpt(lines: dict[int, bytes], span: range) -> str:
    numbers = [number for number in _widened(span) if number in lines]
    around = b"\n".join(lines[number] for number in numbers).decode(errors="replace")
    numbered = zip(numbers, sanitize(around).split("\n"), strict=True)
    return "\n".join(f"{number:>5} {text[:200]}" for number, text in numbered if number in span)
