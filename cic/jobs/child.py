"""A job that runs inside another, as its parent sees it."""

from dataclasses import dataclass
from typing import Protocol

from cic.contract.errors import Failure
from cic.contract.outcome import Outcome
from cic.contract.results import Answer
from cic.store.records import Record


@dataclass(frozen=True)
class Ending:
    """A job's outcome, with the work and the failure that it was made from."""

    outcome: Outcome
    done: Answer
    failure: Failure | None


class Child(Protocol):
    @property
    def record(self) -> Record: ...
    @property
    def is_running(self) -> bool: ...
    def stop(self) -> None: ...
    async def wait_for_change(self) -> None: ...
    async def ending(self) -> Ending | None:
        """Wait for the job's end. None if its actor crashed."""
