"""Storing a job's ending, also from its files alone when its owner has died."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from cic.base.paths import relocate
from cic.base.tasks import in_thread
from cic.codex.answers import parse_answer
from cic.config import Settings
from cic.contract.errors import Failure
from cic.contract.outcome import Outcome
from cic.contract.results import Answer, Delegate
from cic.jobs.baseline import Baseline
from cic.jobs.corrections import undelivered_notes
from cic.jobs.edits import store_edits
from cic.jobs.state import finished
from cic.scratch.pool import Pool
from cic.secrets.redact import sanitize
from cic.store.folder import JobFolder
from cic.store.records import Record

log = logging.getLogger(__name__)


def plain_answer(record: Record, texts: list[str], clean: Callable[[str], str]) -> Answer:
    """Report what Codex said, without the run kind's own interpretation."""
    answers = [parse_answer(text, clean) for text in texts]
    return Answer(
        tool=record.kind,
        summary="\n\n".join(answer.summary for answer in answers if answer.summary),
        findings=[finding for answer in answers for finding in answer.findings],
        meta=record.meta,
    )


def outcome_on_disk(pool: Pool, folder: JobFolder, record: Record) -> Outcome:
    """Read the stored outcome, or else report the owner's death. Writes nothing."""
    scratch = pool.reserved_by(folder.path)

    def clean(text: str) -> str:
        if scratch:
            text = relocate(text, {scratch.tree: Path(record.project)}, is_unique=True)
        return sanitize(text)

    if folder.result_path.exists():
        outcome = folder.read_result()
    else:
        died = Failure("job_failed", "The process that ran this job died.")
        said = plain_answer(record, folder.read_answers()[0], clean)
        said.notes = baseline.notes if (baseline := Baseline.load(folder)) else []
        said.notes += undelivered_notes(folder)
        outcome = Outcome.failed(died, said, background=record.background)
    if scratch and record.meta.tier == "propose" and outcome.error and not outcome.patch:
        return replace(outcome, stranded_in=scratch.tree)
    return outcome


async def recover(
    pool: Pool, settings: Settings, folder: JobFolder, record: Record, now: float
) -> Record:
    """Finish a job whose lock the caller holds. If this is cut short, it can be run again."""
    outcome = await in_thread(outcome_on_disk, pool, folder, record)
    await in_thread(folder.shed)
    if outcome.stranded_in and (scratch := pool.reserved_by(folder.path)):
        try:
            _, is_whole = folder.read_answers()
            edits = await store_edits(folder, scratch, settings, partial=not is_whole)
        except Exception as error:  # The tree is untrusted input, so anything may go wrong.
            log.warning("job %s: cannot store its edits yet: %s", folder.job_id, error)
        else:
            kept = Delegate(tool=record.kind, summary="", meta=outcome.result.meta)
            outcome = outcome.keeping(edits.added_to(kept) if edits else kept)
    record = finished(record, outcome, now)
    await in_thread(store_ending, pool, folder, record, outcome)
    log.info("job %s recovered: %s", folder.job_id, record.state)
    return record


def store_ending(pool: Pool, folder: JobFolder, record: Record, outcome: Outcome) -> None:
    """Write the result, free the trees, then write the record: a crash between loses nothing."""
    folder.write_result(outcome)
    if not outcome.stranded_in:
        freed = None
        while (scratch := pool.reserved_by(folder.path)) and scratch != freed:
            pool.let_go(freed := scratch)
        folder.forget_answers()
    folder.write_record(record)
    baseline = Baseline.load(folder) if record.edits_from and outcome.has_edits else None
    if baseline and record.edits_from and (baseline.revises or baseline.recreated):
        with contextlib.suppress(OSError):  # The earlier job may be gone.
            folder.sibling(record.edits_from).mark("replaced", record.job_id)
