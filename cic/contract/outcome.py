"""How a job ended, success or failure, as one typed value."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cic.base.paths import shown
from cic.contract.common import Patch, Verification
from cic.contract.errors import Error, ErrorResult, Failure
from cic.contract.headline import headline_of, saved_aside
from cic.contract.results import Answer, Delegate, Review

_RESULTS: dict[str, type[Answer]] = {
    "codex_consult": Answer,
    "codex_review_changes": Review,
    "codex_delegate": Delegate,
}
_NOT_CONTINUABLE = ("follow_up_unavailable", "input_too_large")
_STRANDED = " The edits are kept in "


@dataclass(frozen=True)
class Outcome:
    result: Answer | ErrorResult
    # The scratch tree that still holds the edits, if they could not be stored.
    stranded_in: Path | None = None

    @classmethod
    def failed(cls, failure: Failure, done: Answer, *, background: bool) -> Self:
        """Combine a failure with the work done before it, and the call that continues the job."""
        error, job_id = failure.error, done.meta.job_id
        if done.meta.session_id and error.code not in _NOT_CONTINUABLE:
            message = f'{error.message} To continue this run, pass follow_up="{job_id}".'
            # The same call would be refused again, so it is not offered as the repair.
            is_refused = error.code == "invalid_arguments"
            tool = None if is_refused else done.tool + "_async" * background
            repair = error.repair.replace(tool=tool, arguments={"follow_up": job_id})
            error = error.replace(message=message, repair=repair)
        return cls(ErrorResult(error=error, meta=done.meta)).keeping(done)

    def keeping(self, done: Answer) -> Self:
        """Add to a failure each field of `done` that has content and that errors can carry."""
        assert self.error
        had = {name: v for name, v in done if v or v is False}
        fields = {name: v for name, v in had.items() if name in ErrorResult.model_fields}
        del fields["ok"]
        if "patch" in fields:
            message = f"{self.error.message} The edits so far are kept as a patch."
            fields["error"] = self.error.replace(message=message)
        return type(self)(self.result.replace(**fields))

    @classmethod
    def parse(cls, envelope: dict[str, Any]) -> Self:
        """Read a stored envelope. Raises KeyError, TypeError or ValueError if it is none."""
        if envelope["ok"] is True:
            return cls(_RESULTS[envelope["tool"]].model_validate(envelope))
        result = ErrorResult.model_validate(envelope)
        result.error.message = result.error.message.partition(_STRANDED)[0]
        return cls(result)

    def envelope(self) -> dict[str, Any]:
        envelope = self.result.envelope()
        envelope["headline"] = self.headline
        if self.stranded_in:
            where = shown(bytes(self.stranded_in))
            envelope["error"]["message"] += f"{_STRANDED}{where}; ask again for them as a patch."
        return envelope

    @property
    def headline(self) -> str:
        return headline_of(self.result)

    @property
    def error(self) -> Error | None:
        return self.result.error if isinstance(self.result, ErrorResult) else None

    @property
    def patch(self) -> Patch | None:
        return getattr(self.result, "patch", None)

    @property
    def verification(self) -> Verification | None:
        return getattr(self.result, "verification", None)

    @property
    def has_edits(self) -> bool:
        return bool(self.patch or saved_aside(self.result))
