"""Finishing, from its files alone, for a job whose owner died or could not store its edits."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cic.actors.services import Services
from cic.base.paths import relocate
from cic.base.tasks import in_thread
from cic.contract.errors import Failure
from cic.contract.results import Answer, Delegate
from cic.jobs import outcome
from cic.runs.answers import read_answer
from cic.runs.delegate.edits import store_edits
from cic.secrets.redact import sanitize
from cic.store.folder import JobFolder
from cic.store.records import Record

log = logging.getLogger(__name__)


def plain_answer(record: Record, texts: list[str], clean: Callable[[str], str]) -> Answer:
    """What Codex said, for when the job's tier is not there to interpret it."""
    readings = [read_answer(text, clean) for text in texts]
    return Answer(
        tool=record.kind,
        summary="\n\n".join(reading.summary for reading in readings if reading.summary),
        findings=[finding for reading in readings for finding in reading.findings],
        meta=record.meta,
    )


def result_left(services: Services, folder: JobFolder, record: Record) -> dict[str, Any]:
    """The result that the owner stored before it died, or else the news of its death."""
    if folder.result_path.exists():
        return folder.read_result()
    scratch = services.pool.reserved_by(folder.path)

    def clean(text: str) -> str:
        if scratch:
            text = relocate(text, {scratch.tree: Path(record.project)}, is_unique=True)
        return sanitize(text)

    said = plain_answer(record, folder.read_answers(), clean)
    envelope = outcome.error_envelope(record, outcome.died(), said)
    if scratch and record.meta.tier == "propose":
        return outcome.with_stranded_edits(envelope, scratch.tree)
    return envelope


async def salvage(services: Services, folder: JobFolder, record: Record) -> Record:
    """The caller holds the job's lock. Dying anywhere in here leaves it all to be done again."""
    envelope = await in_thread(result_left, services, folder, record)
    await in_thread(folder.shed)
    scratch, is_stranded = services.pool.reserved_by(folder.path), False
    if scratch and record.meta.tier == "propose" and outcome.has_stranded_edits(envelope):
        is_partial = not folder.read_answers()
        try:
            edits = await store_edits(folder, scratch, services.settings, partial=is_partial)
        except (Failure, OSError) as error:
            log.warning("job %s: cannot store its edits yet: %s", folder.job_id, error)
            is_stranded = True
        else:
            kept = Delegate(tool=record.kind, summary="", meta=record.meta)
            if edits:
                edits.describe_in(kept)
            envelope = outcome.with_rescued_edits(envelope, scratch.tree, kept)
    record = outcome.finished(record, envelope, services.store.now(), stranded=is_stranded)
    await in_thread(store_ending, services, folder, record, envelope)
    return record


def store_ending(
    services: Services, folder: JobFolder, record: Record, envelope: dict[str, Any]
) -> None:
    """In this order: the tree goes only once its patch is stored, and the record says so last."""
    folder.write_result(envelope)
    if not record.edits_stranded:
        if scratch := services.pool.reserved_by(folder.path):
            services.pool.let_go(scratch)
        folder.forget_answers()
    folder.write_record(record)
