"""A job's states, the rule for which ending wins, and a job as seen at one moment. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from cic.contract.common import JobState
from cic.contract.errors import Failure
from cic.contract.outcome import Outcome
from cic.store.records import Record

_SHORTEST_POLL, _LONGEST_POLL = 1, 10
_FINAL_STATES: dict[str | None, JobState] = {
    "job_cancelled": "cancelled",
    "job_timeout": "timeout",
    "timeout": "timeout",
    "job_failed": "failed",
}


class State(Enum):
    """A JobActor's states, in order. A job that ends while PREPARING skips RUNNING."""

    PREPARING = auto()  # The caller does not have the job's id yet.
    RUNNING = auto()
    STORING = auto()  # The outcome is decided, and is being written.
    ENDED = auto()


class Completion(Enum):
    NONE = auto()
    PART = auto()  # Codex has answered, but a review pass or `verify` is missing.
    ALL = auto()

    @classmethod
    def of(cls, completed: Sequence[bool]) -> Completion:
        """Judge a job by whether each of its threads has completed."""
        if not any(completed):
            return cls.NONE
        return cls.ALL if all(completed) else cls.PART


def winning_failure(
    completion: Completion,
    *,
    stop: Failure | None = None,
    turn: Failure | None = None,
    answer: Failure | None = None,
    saving: Failure | None = None,
) -> Failure | None:
    """Decide the error that a job ends with, if any.

    `stop` is the cancel, deadline or exception that cut the job short, `turn` is Codex's own
    failure, `answer` says why its answer is useless, and `saving` why the work is not stored.
    Finished work beats a late stop. So does a part of it, unless the user cancelled: the result
    itself then says what is missing.
    """
    is_cancelled = stop is not None and stop.error.code == "job_cancelled"
    is_enough = completion is Completion.ALL or (completion is Completion.PART and not is_cancelled)
    cause = (None if is_enough else stop or turn) or answer
    if cause and saving and cause.error.code != saving.error.code:
        return cause.adding(saving.error.message)
    return cause or saving


def finished(record: Record, outcome: Outcome, now: float) -> Record:
    """Return the record of a job that has ended with `outcome`."""
    code, meta = outcome.error.code if outcome.error else None, outcome.result.meta
    activity = record.activity.replace(phase="finished", current=None)
    if meta.tier == "propose" and meta.context_summary:
        activity = activity.replace(files_changed=meta.context_summary.files_changed)
    ranked = [attempt.job_id for attempt in getattr(outcome.result, "attempts", None) or ()]
    return record.replace(
        attempts=ranked or record.attempts,
        best=ranked[0] if ranked else None,
        state=_FINAL_STATES.get(code, "done"),
        finished_at=record.finished_at or now,
        meta=meta,
        activity=activity,
        error_code=code,
        headline=outcome.headline,
        has_edits=outcome.has_edits and not ranked,
        edits_stranded=outcome.stranded_in is not None,
    )


@dataclass(frozen=True)
class JobView:
    record: Record
    age: float
    until_deadline: float = float("inf")
    warning: str | None = None

    @classmethod
    def stored(cls, record: Record, now: float, warning: str | None = None) -> Self:
        """Time a job by the wall clock, since its scope is in another process or is gone."""
        age = max(0, (record.finished_at or now) - record.started_at)
        return cls(record, age, (record.deadline_at or float("inf")) - now, warning)

    @property
    def is_running(self) -> bool:
        return self.record.state == "running"

    @property
    def poll_after_ms(self) -> int:
        """Back off with the job's age, but never point past its deadline."""
        if not self.is_running:
            return _SHORTEST_POLL * 1000
        delay = min(max(_SHORTEST_POLL, self.age), _LONGEST_POLL)
        # Past the deadline the job is being stopped, which is quick.
        return int(1000 * min(delay, self.until_deadline if self.until_deadline > 0 else 0.1))
