"""What a job needs from a tier, and what a tier gets from its job."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from cic.base.tasks import in_thread
from cic.codex.launch import Launch
from cic.codex.run import Run
from cic.config import Settings
from cic.contract.common import Meta, Phase, SandboxMode, Tier
from cic.contract.errors import Failure
from cic.contract.requests import RunRequest
from cic.contract.results import Answer, RawResponse
from cic.runs.answers import Reading, read_answer
from cic.scratch.checkout import Scratch
from cic.scratch.start import FolderStart
from cic.secrets.redact import sanitize
from cic.store.folder import JobFolder

Q = TypeVar("Q", bound=RunRequest)


class Stage(Protocol):
    """The job's side: everything that involves another actor."""

    runs: list[Run]

    @property
    def scratch(self) -> Scratch | None: ...

    def enter(self, phase: Phase, current: str | None = None) -> None: ...
    async def open_sandbox(
        self, start: FolderStart, commit: str | None = None, tree: str | None = None
    ) -> Launch: ...
    async def run(self, launch: Launch, prompts: list[str], with_verdict: bool = False) -> None: ...


@dataclass(frozen=True)
class Site:
    """Where a piece of work happens. A dry run has one too."""

    settings: Settings
    folder: JobFolder
    meta: Meta
    # The job whose edits a follow-up starts from.
    follows: JobFolder | None = None
    # The client's folders, which commands may read.
    roots: Sequence[Path] = ()

    @property
    def cwd(self) -> Path:
        return Path(self.meta.cwd)

    def refuse_oversized(self, **texts: str | None) -> None:
        size = sum(len(text.encode()) for text in texts.values() if text)
        limit = self.settings.max_input_bytes
        if size > limit:
            names = [name for name, text in texts.items() if text]
            message = f"{' and '.join(names)}: {size} bytes, past MAX_INPUT_BYTES ({limit})."
            raise Failure(
                "input_too_large", message, field=names[-1], limit_bytes=limit, actual_bytes=size
            )


class Work(ABC, Generic[Q]):
    """One job's work, in three steps. Only `perform` spends."""

    tool: ClassVar[str]
    tier: ClassVar[Tier] = "consult"
    sandbox: ClassVar[SandboxMode] = "read-only"
    # What in the job's folder is of no use once the result is stored.
    disposable: ClassVar[tuple[str, ...]] = ()

    def __init__(self, request: Q, site: Site) -> None:
        self.request, self.site, self.meta = request, site, site.meta
        self.launch: Launch | None = None

    @property
    @abstractmethod
    def title(self) -> str:
        """What the job is about, for lists."""

    @abstractmethod
    async def prepare(self) -> None:
        """Check the request and take the snapshot. The caller is waiting for its job id."""

    @property
    def needs_codex(self) -> bool:
        return True

    @abstractmethod
    async def perform(self, stage: Stage) -> None:
        """Run Codex. Cancelled at the deadline or on request."""

    @abstractmethod
    async def conclude(self, stage: Stage) -> Answer:
        """The most that can be said, however far `perform` came."""

    def is_whole(self, stage: Stage) -> bool:
        """Whether everything asked for was done, so that a late cancel changes nothing."""
        return bool(stage.runs) and all(run.transcript.completed for run in stage.runs)

    def objection(self) -> Failure | None:
        """After `conclude`: why a completed turn is nevertheless no answer."""
        return None

    def files_changed(self, stage: Stage) -> int:
        return len({path for run in stage.runs for path in run.transcript.files})

    def clean(self, text: str) -> str:
        return sanitize(self.launch.in_user_paths(text) if self.launch else text)

    async def read(self, run: Run | None) -> Reading:
        return await in_thread(read_answer, run.transcript.answer if run else "", self.clean)

    def answer_fields(self, reading: Reading) -> dict[str, Any]:
        raw = RawResponse(text=reading.text, session_id=self.meta.session_id, model=self.meta.model)
        return {
            "tool": self.tool,
            "summary": reading.summary,
            "findings": reading.findings,
            "notes": reading.flaws,
            "raw_response": raw,
            "meta": self.meta,
            **reading.lists,
        }
