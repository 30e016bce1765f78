"""The base of consult, review and delegate: what a job needs from its run kind."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from cic.base.tasks import in_thread
from cic.codex.answers import ParsedAnswer, parse_answer
from cic.contract.common import Meta, SandboxMode, Tier
from cic.contract.errors import Failure
from cic.contract.requests import RunRequest
from cic.contract.results import Answer, RawResponse
from cic.jobs.context import JobContext
from cic.jobs.env import JobEnv
from cic.jobs.state import Completion
from cic.jobs.thread import Thread


class RunKind[Q: RunRequest](ABC):
    """One job's work, in three steps. Only `perform` spends."""

    tool: ClassVar[str]
    tier: ClassVar[Tier] = "consult"
    sandbox: ClassVar[SandboxMode] = "read-only"
    # What in the job's folder is of no use once the result is stored.
    disposable: tuple[str, ...] = ()
    # False where only child jobs run Codex: each of them takes its own.
    takes_a_slot: ClassVar[bool] = True

    def __init__(self, request: Q, env: JobEnv) -> None:
        self.request, self.env = request, env
        # cic's own remarks, which the result carries however the job ends.
        self.notes: list[str] = []
        # Set by `conclude`: why a completed turn is nevertheless no answer.
        self.answer_error: Failure | None = None

    @property
    @abstractmethod
    def title(self) -> str | None:
        """What the job is about, for lists. With none, a follow-up keeps the earlier title."""

    @abstractmethod
    async def prepare(self) -> None:
        """Check the request and take the snapshot. The caller is waiting for its job id."""

    @property
    def needs_codex(self) -> bool:
        return True

    @abstractmethod
    async def perform(self, job: JobContext) -> None:
        """Run Codex. Cancelled at the deadline or on request."""

    @abstractmethod
    async def conclude(self, job: JobContext) -> Answer:
        """Report all that was done, however far `perform` came."""

    def completion(self, job: JobContext) -> Completion:
        return Completion.of([thread.completed for thread in job.threads])

    def describe(self, meta: Meta) -> Meta:
        """Add to `meta` what only this run kind knows."""
        return meta

    async def parse(self, job: JobContext, thread: Thread | None) -> ParsedAnswer:
        return await in_thread(parse_answer, thread.answer if thread else "", job.clean)

    def answer_fields(self, job: JobContext, answer: ParsedAnswer) -> dict[str, Any]:
        meta = self.describe(job.meta())
        raw = RawResponse(text=answer.text, session_id=meta.session_id, model=meta.model)
        return {
            "tool": self.tool,
            "summary": answer.summary,
            "findings": answer.findings,
            "notes": [*self.notes, *answer.flaws],
            "raw_response": raw,
            "meta": meta,
            **answer.lists,
        }
