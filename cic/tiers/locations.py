"""Checking a finding's file and line against the reviewed revision."""

import os
from collections.abc import Sequence
from pathlib import Path

from cic.base.paths import shown
from cic.base.tasks import in_thread
from cic.contract.common import Finding
from cic.contract.results import Location, ReviewFinding
from cic.git.diff import FileDiff
from cic.redact import sanitize
from cic.secret_files import is_secret_file
from cic.tiers.review_plan import ReviewPlan

_CONTEXT_LINES = 2
_LONGEST_EXCERPT = 12
_REDACTION_REACH = 60  # Lines around an excerpt, so that it is known when it lies in a key block.


async def locate(findings: Sequence[Finding], plan: ReviewPlan, cwd: Path) -> list[ReviewFinding]:
    changed = {shown(file.change.path): file for file in plan.diff.files}
    located = [ReviewFinding(**dict(finding), location="not_found") for finding in findings]
    by_file: dict[str, list[ReviewFinding]] = {}
    for finding in located:
        if finding.file:
            by_file.setdefault(finding.file, []).append(finding)
    for given, group in by_file.items():
        spellings = _spellings(given, plan.shadow.root, cwd)
        for name in spellings:
            file = changed.get(name)
            path = file.change.path if file else os.fsencode(name)
            blob = await plan.shadow.git.attempt(
                "cat-file", "blob", plan.tree.encode() + b":" + path
            )
            if file or not blob.returncode:
                is_private = is_secret_file(name) or plan.division.omitted.get(path) == "filtered"
                await in_thread(_check, group, name, file, blob.stdout, is_private)
                break
    return located


def _spellings(given: str, root: Path, cwd: Path) -> list[str]:
    """The names from the root that Codex may have meant, likeliest first."""
    paths = [
        root / given,
        cwd / given,
        root / given.removeprefix("b/"),
        root / given.removeprefix("a/"),
    ]
    names = (os.path.relpath(path, root) for path in paths if len(given) < 4096)
    return [name for name in dict.fromkeys(names) if not name.startswith("../")]


def _check(
    group: list[ReviewFinding], name: str, file: FileDiff | None, blob: bytes, is_private: bool
) -> None:
    lines = blob.removesuffix(b"\n").split(b"\n") if blob else []
    for finding in group:
        finding.file, finding.location = name, _location(finding, file, len(lines))
        if finding.line and 0 < finding.line <= len(lines) and not is_private:
            finding.excerpt = _excerpt(lines, finding.line, finding.line_end)


def _location(finding: Finding, file: FileDiff | None, line_count: int) -> Location:
    if finding.line is None:
        return "in_diff" if file else "in_file"
    first, last = finding.line, max(finding.line, finding.line_end or 0)
    if file and file.change.status == "D":
        return "in_diff" if 0 < first <= file.removed else "not_found"
    if not 0 < first <= line_count:
        return "not_found"
    hunks = file.hunks if file else []
    overlaps = any(h.new_start <= last and first < h.new_start + h.new_count for h in hunks)
    return "in_diff" if overlaps else "in_file"


def _excerpt(lines: list[bytes], line: int, line_end: int | None) -> str:
    first = max(1, line - _CONTEXT_LINES)
    last = min(len(lines), max(line, line_end or 0) + _CONTEXT_LINES, first + _LONGEST_EXCERPT)
    start = max(1, first - _REDACTION_REACH)
    around = b"\n".join(text[:2000] for text in lines[start - 1 : last + _REDACTION_REACH])
    clean = sanitize(around.decode(errors="replace")).split("\n")
    numbered = enumerate(clean[first - start : last - start + 1], first)
    return "\n".join(f"{number:>5} {text[:200]}" for number, text in numbered)
