"""The parts of a review's result that say what was reviewed, and what became of its findings."""

from typing import Literal

from cic.contract.common import Model, Severity


class Reviewed(Model):
    """The commit or tree ids that were compared, and the same in words."""

    base: str  # The older side.
    target: str  # The newer side.
    name: str  # Both in words.


class EarlierFinding(Model):
    """A finding of the review that this one follows."""

    id: str  # Its id there.
    title: str  # Its title there.
    status: Literal["fixed", "open", "unanswered"]  # Codex's word on it now.
    severity: Severity  # Its severity there.
    file: str | None = None  # Where it was.
