"""The parts of a review's result that say what was reviewed, and what became of its findings."""

from typing import Literal

from cic.contract.common import Model, Severity


class Reviewed(Model):
    """The commit or tree ids that were compared, and the same in words."""

    base: str
    target: str
    name: str


class EarlierFinding(Model):
    id: str
    title: str
    status: Literal["fixed", "open", "unanswered"]
    severity: Severity
    file: str | None = None
