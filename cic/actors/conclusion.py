"""From a job's work, however far it came, to its envelope."""

import logging
from typing import Any

from cic.actors.salvage import plain_answer
from cic.actors.stage import JobStage
from cic.base.tasks import in_thread
from cic.contract.errors import Failure, store_failure
from cic.jobs import outcome
from cic.runs.work import Work
from cic.store.records import Record

log = logging.getLogger(__name__)


async def conclude(
    record: Record, work: Work[Any], stage: JobStage, failure: Failure | None, *, was_stopped: bool
) -> tuple[dict[str, Any], bool]:
    """The envelope, and whether the job's edits are still only in its scratch tree."""
    await stage.settle_accounts()
    if stage.answers and (work.is_whole(stage) or not was_stopped):
        failure = None  # The result itself says which pass or check is missing.
    stranded = None
    try:
        answer = await work.conclude(stage)
        failure = failure or work.objection()
    except Exception as error:
        said = [run.transcript.answer for run in stage.runs]
        answer = await in_thread(plain_answer, record, said, work.clean)
        setback, stranded = as_failure(error), stage.held if record.meta.tier == "propose" else None
        if failure and failure.error.code != setback.error.code:
            failure.error.message += f" {setback.error.message}"
        failure = failure or setback
    if not failure:
        return answer.envelope(), False
    failure.error.message = work.clean(failure.error.message)
    envelope = outcome.error_envelope(record, failure, answer)
    if stranded:
        return outcome.with_stranded_edits(envelope, stranded.scratch.tree), True
    return envelope, False


def as_failure(error: Exception) -> Failure:
    """The one place that decides what an exception means for a job."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, OSError):
        return store_failure(error)
    log.error("a job crashed", exc_info=error)
    return Failure("job_failed", f"cic crashed while running the job ({type(error).__name__}).")
