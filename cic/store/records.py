"""What is stored about a job. docs/jobs.md describes the format."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from cic.config import NO_TTL
from cic.contract.common import Activity, Detail, JobState, Meta, Model

FORMAT = 1

Timestamp = Annotated[float, Field(ge=0, lt=1e11)]


def iso(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds")


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Drop the default TTL of 0.2.0, which its user never chose. Only it has no `prompt_sent`."""
    is_default = "prompt_sent" not in stored and stored.get("ttl_seconds") == 86_400
    return stored | {"ttl_seconds": NO_TTL} if is_default else stored


class Record(Model):
    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    job_id: str
    kind: str
    title: str
    project: str
    background: bool
    detail: Detail
    # In a follow-up: the newest earlier job of its thread that holds edits.
    edits_from: str | None = None
    # Whether the job's prompt has reached its thread. If not, a follow-up sends it.
    prompt_sent: bool = True
    # For a delegate of several attempts: their jobs, and once they have ended, the best.
    attempts: list[str] = Field(default_factory=list)
    best: str | None = None
    # For one of those attempts: that delegate, and the other attempts.
    attempt_of: str | None = None
    rivals: list[str] = Field(default_factory=list)
    meta: Meta
    state: JobState = "running"
    started_at: Timestamp
    deadline_at: Timestamp | None = None
    finished_at: Timestamp | None = None
    # The owner's TTL: a server with a shorter one must not evict this job early.
    ttl_seconds: Annotated[int, Field(ge=0, lt=10**10)]
    activity: Activity = Activity.model_construct()
    events_seen: int = 0
    last_event_at: Timestamp | None = None
    error_code: str | None = None
    headline: str | None = None
    has_edits: bool = False
    # The job ended, but its edits are still only in its scratch tree.
    edits_stranded: bool = False

    @property
    def patch_job_id(self) -> str:
        """The job whose folder holds the patch: after several attempts, the best."""
        return self.best or self.job_id

    @property
    def expires_at(self) -> float | None:
        if self.finished_at is None or self.ttl_seconds >= NO_TTL:
            return None
        return self.finished_at + self.ttl_seconds
