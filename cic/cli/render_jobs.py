"""The job list, drawn for people."""

import shutil
import unicodedata
from collections.abc import Iterator
from datetime import UTC, datetime

from cic.cli.render_outcome import headline_rows
from cic.cli.text import Line, duration, line
from cic.contract.budget import Envelope

_STATE_STYLES = {"running": "cyan", "done": "green", "cancelled": "yellow"}
_ID_CELLS = 10


def job_state(job: Envelope) -> tuple[str, str]:
    if job["status"] == "done" and job.get("error_code"):
        return "error", "red"
    return job["status"], _STATE_STYLES.get(job["status"], "red")


def job_list_lines(envelope: Envelope) -> Iterator[Line]:
    """Draw each job as its title, and under that its headline."""
    jobs, width = envelope["jobs"], shutil.get_terminal_size().columns
    if not jobs:
        yield line("No jobs here.")
    for job in jobs:
        ago = (datetime.now(UTC) - datetime.fromisoformat(job["started_at"])).total_seconds()
        kind = job["kind"].removeprefix("codex_").removesuffix("_changes")
        start = f"{job['job_id'][:8]:<{_ID_CELLS}}{kind:<10}"
        state, style = job_state(job)
        state, age = f"{state:<10}", f"{duration(ago).split()[0] + ' ago':<9}"
        unread = "unread  " if job["unread"] else ""
        title = _clipped(job["title"], width - len(start + state + age + unread))
        yield line((start, "bold"), (state, style), (age, "dim"), (unread, "yellow"), title)
        headline = job["headline"]
        if job["expires_at"]:
            left = (datetime.fromisoformat(job["expires_at"]) - datetime.now(UTC)).total_seconds()
            headline += f"; expires in {duration(max(0, left))}"
        yield from headline_rows(headline, " " * _ID_CELLS)
    if more := envelope["total"] - len(jobs):
        yield line((f"and {more} more; --limit {envelope['total']} lists them all", "dim"))


def _clipped(text: str, cells: int) -> str:
    widths = [1 + (unicodedata.east_asian_width(char) in "WF") for char in text]
    if sum(widths) <= cells:
        return text
    while widths and sum(widths) >= cells:
        widths.pop()
    return text[: len(widths)] + "…"
