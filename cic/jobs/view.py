"""A job as seen at one moment."""

from dataclasses import dataclass
from typing import Self

from cic.store.records import Record

_SHORTEST_POLL, _LONGEST_POLL = 1, 10


@dataclass(frozen=True)
class JobView:
    record: Record
    age: float
    until_deadline: float = float("inf")
    warning: str | None = None

    @classmethod
    def stored(cls, record: Record, now: float) -> Self:
        """By the wall clock, for a job whose scope is in another process or is gone."""
        age = max(0, (record.finished_at or now) - record.started_at)
        return cls(record, age, (record.deadline_at or float("inf")) - now)

    @property
    def is_running(self) -> bool:
        return self.record.state == "running"

    @property
    def poll_after_ms(self) -> int:
        """Backs off with age, and never points past the deadline."""
        if not self.is_running:
            return _SHORTEST_POLL * 1000
        delay = min(max(_SHORTEST_POLL, self.age), _LONGEST_POLL)
        # Past the deadline the job is being stopped, which is quick.
        return int(1000 * min(delay, self.until_deadline if self.until_deadline > 0 else 0.1))
