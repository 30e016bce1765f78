"""What a job's ending means: one final state and one envelope. No I/O."""

from pathlib import Path
from typing import Any

from cic.base.paths import shown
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


def died() -> Failure:
    return Failure("job_failed", "The process that ran this job died.")


def timed_out(record: Record) -> Failure:
    message = f"The run was stopped at its deadline of {record.meta.timeout_seconds} s."
    return Failure("job_timeout" if record.background else "timeout", message)


def error_envelope(record: Record, failure: Failure, kept: Answer | None) -> dict[str, Any]:
    """The failure, with all that was done before it and the way to go on."""
    result = ErrorResult(error=failure.error.model_copy(deep=True), meta=record.meta)
    if kept:
        result.summary, result.findings = kept.summary or None, kept.findings or None
    if record.meta.session_id and result.error.code not in _NOT_CONTINUABLE:
        repair = result.error.repair
        repair.tool = record.kind + ("_async" if record.background else "")
        repair.arguments = {"follow_up": record.job_id}
        result.error.message += f' To continue this run, pass follow_up="{record.job_id}".'
    return _with_edits(result, kept) if isinstance(kept, Delegate) else result.envelope()


def _with_edits(result: ErrorResult, kept: Delegate) -> dict[str, Any]:
    result.not_in_patch = kept.not_in_patch or None
    if kept.patch:
        result.patch, result.diff = kept.patch, kept.diff
        result.error.message += " The edits so far are kept in patch."
    return result.envelope()


def _stranded_in(tree: Path) -> str:
    return f" The edits are kept in {shown(bytes(tree))}; ask again for them as a patch."


def with_stranded_edits(envelope: dict[str, Any], tree: Path) -> dict[str, Any]:
    error = envelope["error"]
    return envelope | {"error": error | {"message": error["message"] + _stranded_in(tree)}}


def has_stranded_edits(envelope: dict[str, Any]) -> bool:
    """For a job that still has its scratch tree."""
    return not (envelope["ok"] or "patch" in envelope)


def with_rescued_edits(envelope: dict[str, Any], tree: Path, kept: Delegate) -> dict[str, Any]:
    result = ErrorResult.model_validate(envelope | {"meta": kept.meta})
    result.error.message = result.error.message.replace(_stranded_in(tree), "")
    return _with_edits(result, kept)


def finished(
    record: Record, envelope: dict[str, Any], now: float, *, stranded: bool = False
) -> Record:
    code = envelope.get("error", {}).get("code")
    saved = (entry.get("saved_at") for entry in envelope.get("not_in_patch") or ())
    activity: dict[str, Any] = {"phase": "finished", "current": None}
    if record.meta.tier == "propose" and record.meta.context_summary:
        activity["files_changed"] = record.meta.context_summary.files_changed
    return record.model_copy(
        update={
            "state": _STATES.get(code, "done"),
            "finished_at": record.finished_at or now,
            "activity": record.activity.model_copy(update=activity),
            "error_code": code,
            "has_edits": bool(envelope.get("patch")) or any(saved),
            "edits_stranded": stranded,
        }
    )
