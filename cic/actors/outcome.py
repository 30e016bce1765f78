"""What a job's ending means: one final state and one envelope. No I/O."""

from typing import Any

from cic.contract.common import JobState
from cic.contract.errors import ErrorResult, Failure
from cic.contract.results import Answer, Delegate
from cic.store.records import Record

_STATES: dict[str, JobState] = {
    "job_cancelled": "cancelled",
    "job_timeout": "timeout",
    "timeout": "timeout",
    "job_failed": "failed",
}
_NOT_CONTINUABLE = {"follow_up_unavailable", "input_too_large"}


def cancelled() -> Failure:
    return Failure("job_cancelled", "The job was cancelled.")


def timed_out(record: Record) -> Failure:
    message = f"The run was stopped at its deadline of {record.meta.timeout_seconds} s."
    return Failure("job_timeout" if record.background else "timeout", message)


def error_envelope(record: Record, failure: Failure, kept: Answer | None) -> dict[str, Any]:
    """The failure, with all that was done before it and the way to go on."""
    result = ErrorResult(error=failure.error.model_copy(deep=True), meta=record.meta)
    if kept:
        result.summary, result.findings = kept.summary or None, kept.findings or None
    if isinstance(kept, Delegate):
        result.patch, result.not_in_patch = kept.patch, kept.not_in_patch or None
    if result.patch:
        result.patch = result.patch.model_copy(update={"diff_is_exact": False})
        result.error.message += " The edits so far are kept in patch."
    if record.meta.session_id and result.error.code not in _NOT_CONTINUABLE:
        repair = result.error.repair
        repair.tool = record.kind + ("_async" if record.background else "")
        repair.arguments = {"follow_up": record.job_id}
        result.error.message += f' To continue this run, pass follow_up="{record.job_id}".'
    return result.envelope()


def finished(
    record: Record, envelope: dict[str, Any], now: float, *, stranded: bool = False
) -> Record:
    code = envelope.get("error", {}).get("code")
    saved = (entry.get("saved_at") for entry in envelope.get("not_in_patch") or ())
    return record.model_copy(
        update={
            "state": _STATES.get(code, "done"),
            "finished_at": record.finished_at or now,
            "activity": record.activity.model_copy(update={"phase": "finished", "current": None}),
            "error_code": code,
            "has_edits": bool(envelope.get("patch")) or any(saved),
            "edits_stranded": stranded,
        }
    )
