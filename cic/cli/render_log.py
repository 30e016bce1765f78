"""A job's steps and its edits so far, drawn for people."""

import textwrap
from collections.abc import Iterable, Iterator
from datetime import datetime

from cic.cli.render_run import diff_lines, listed
from cic.cli.text import Line, line, verbatim
from cic.cli.wording import for_people
from cic.contract.budget import Envelope
from cic.contract.headline import counted

_OUTPUT_LINES = 8
_INDENT = " " * 14
_MARKS = {
    "command": ("$ ", "bold"),
    "edit": ("", "cyan"),
    "remark": ("", ""),
    "correction": ("correction: ", "bold yellow"),
    "notice": ("", "yellow"),
}


def step_lines(steps: Iterable[Envelope]) -> Iterator[Line]:
    for step in steps:
        (mark, style), code = _MARKS[step["kind"]], step["exit_code"]
        text = for_people(step["text"]) if step["kind"] == "notice" else step["text"]
        ending = "  (no exit status)" if code is None else f"  (exit {code})"
        yield line(
            (f"{step['number']:>4} {datetime.fromisoformat(step['at']).astimezone():%T} ", "dim"),
            (mark + textwrap.indent(text, _INDENT).strip(), style),
            (ending if step["kind"] == "command" else "", "dim" if code == 0 else "red"),
        )
        for row in (step["output_tail"] or "").rstrip().splitlines()[-_OUTPUT_LINES:]:
            yield line((f"{_INDENT}  {row}", "dim"))


def log_lines(log: Envelope) -> Iterator[Line]:
    yield from step_lines(log["steps"])
    yield from listed("Files changed", log["files"])
    yield line((f"job {log['job_id'][:8]} · {log['current'] or log['status']}", "dim"))
    if log["open_command"]:
        yield verbatim((f"Open its thread in Codex: {log['open_command']}", "dim"))


def edit_lines(edits: Envelope) -> Iterator[Line]:
    """Draw the diff, or without one, the counts for each file."""
    if edits["diff"]:
        yield from diff_lines(edits["diff"])
    elif stat := edits["stat"]:
        width = max(len(file["path"]) for file in stat)
        added, removed = (sum(file[name] for file in stat) for name in ("added", "removed"))
        total = counted(len(stat), "file")
        for file in [*stat, {"path": total, "added": added, "removed": removed}]:
            counts = (f"+{file['added']}", "green"), (f" -{file['removed']}", "red")
            yield line(f"{file['path']:<{width}}  ", *counts)
