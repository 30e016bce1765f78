"""What is said of a patch as it is applied: its commit message, and warnings."""

import contextlib
import textwrap

from cic.contract.errors import Failure
from cic.contract.headline import check_facts, saved_aside
from cic.jobs.baseline import Baseline
from cic.secrets.redact import sanitize
from cic.store.folder import JobFolder
from cic.store.records import Record
from cic.store.store import Store

_WIDTH = 72


def commit_message(store: Store, record: Record) -> str:
    """Make a subject of the first task whose edits the patch holds, and a body of the summaries."""
    summaries: list[str] = []
    task = ""
    with contextlib.suppress(Failure):  # An earlier round may have been evicted.
        while True:
            folder = store.folder(record.job_id)
            task = (folder.read_spec() or {}).get("task") or task or record.title
            summaries.insert(0, folder.read_result().result.summary or "")
            if not (record.edits_from and (own := Baseline.load(folder)) and own.revises):
                break
            record = store.folder(record.edits_from).read_record()
    line = next(iter(sanitize(task.strip()).splitlines()), "").lstrip("# ") or "Apply Codex's edits"
    subject = textwrap.shorten(line, _WIDTH, placeholder="...")
    body = [
        textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
        for summary in filter(None, summaries)
        for text in (*summary.splitlines(), "")
    ]
    return "\n".join([line[:_WIDTH] if subject == "..." else subject, "", *body]).rstrip() + "\n"


def warnings_on(folder: JobFolder) -> list[str]:
    warnings = []
    with contextlib.suppress(Failure):
        outcome = folder.read_result()
        if outcome.patch and outcome.patch.partial:
            warnings.append("This patch is partial: Codex was stopped before it had finished.")
        if (check := outcome.verification) and not check.passed:
            warnings.append(f"On this patch, {next(check_facts(check))}.")
        if names := [one.path for one in saved_aside(outcome.result)]:
            warnings.append(f"Saved outside the patch, and not applied: {', '.join(names[:10])}.")
    if later := folder.marked_by("replaced"):
        warnings.append(f"This patch was replaced by a follow-up, job {later[:8]}.")
    if rival := folder.marked_by("settled"):
        warnings.append(f"Another attempt at this task, job {rival[:8]}, has been applied.")
    return warnings
