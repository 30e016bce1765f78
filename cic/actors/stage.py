"""A job's dealings with codex and the service actors, on behalf of its tier."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import trio

from cic.actors.rate_limit import GetRateLimit, RecordQuota
from cic.actors.services import Services
from cic.actors.status import open_sandbox
from cic.actors.worktree import LeaseTree, ReturnTree
from cic.base.tasks import first_error, together
from cic.codex.account import Account, current_account
from cic.codex.events import Transcript, clip
from cic.codex.launch import Launch
from cic.codex.pins import Turn
from cic.codex.run import Run, run_turn
from cic.contract.common import Activity, Phase
from cic.contract.errors import Failure
from cic.runs.delegate.tally import count_edits
from cic.runs.prompts import answer_schema
from cic.runs.work import Work
from cic.sandbox.request import SandboxRequest
from cic.scratch.checkout import Scratch
from cic.scratch.pool import Lease
from cic.scratch.start import FolderStart

_STEP_CHARS = 160
_RECOUNT_SECONDS = 1.0


class JobStage:
    def __init__(
        self, services: Services, work: Work[Any], effort: str | None, on_change: Callable[[], None]
    ) -> None:
        self._services, self._work, self._effort = services, work, effort
        self._on_change = on_change
        self._meta = work.meta
        self._phase: Phase = "preparing"
        self._current: str | None = None
        self._account: Account | None = None
        self._latest: Transcript | None = None
        self._stirred = trio.Event()
        self._files_in_tree = 0
        self.runs: list[Run] = []
        self.held: Lease | None = None
        self._launch: Launch | None = None
        self.events_seen = 0
        self.last_event_at: float | None = None

    @property
    def answers(self) -> list[str]:
        """Of the turns that completed."""
        return [run.transcript.answer for run in self.runs if run.transcript.completed]

    def enter(self, phase: Phase, current: str | None = None) -> None:
        self._phase, self._current = phase, current
        self._on_change()

    def activity(self) -> Activity:
        def brief(text: str) -> str:
            line = " ".join(self._work.clean(clip(text)).split())
            return line if len(line) <= _STEP_CHARS else line[: _STEP_CHARS - 1] + "…"

        latest = self._latest
        current = self._current or (latest.current if latest and self._phase == "working" else None)
        return Activity(
            phase=self._phase,
            current=brief(current) if current else None,
            recent=[brief(step) for step in latest.steps] if latest else [],
            files_changed=max(self._work.files_changed(self), self._files_in_tree),
        )

    @property
    def scratch(self) -> Scratch | None:
        return self.held.scratch if self.held else None

    async def open_sandbox(
        self, start: FolderStart, commit: str | None = None, tree: str | None = None
    ) -> Launch:
        site, meta = self._work.site, self._meta
        self.held = await self._services.worktrees.ask(LeaseTree(start.root, site.folder.path))
        request = SandboxRequest(self.held.scratch, start, meta.isolation, site.roots, commit, tree)
        launch = self._launch = await open_sandbox(self._services, request)
        meta.scratch_mode = launch.mode
        meta.compat_warnings += launch.compat_warnings
        meta.security_warnings += launch.security_warnings
        return launch

    async def return_tree(self) -> None:
        if self._launch:
            await self._launch.aclose()
        if self.held:
            with self.held.lock, contextlib.suppress(Failure):
                await self._services.worktrees.ask(ReturnTree(self.held))

    async def run(self, launch: Launch, prompts: list[str], with_verdict: bool = False) -> None:
        """One turn a prompt, side by side. The first continues the job's thread, if it has one."""
        meta = self._meta
        schema = answer_schema(with_verdict=with_verdict)
        self._account = current_account()
        turns = []
        for number, prompt in enumerate(prompts):
            limit = self._services.settings.max_output_bytes
            self.runs.append(Run(Transcript(limit, partial(self._saw_events, number))))
            resume = None if number else meta.session_id
            turn = Turn(prompt, schema, meta.isolation, meta.model, self._effort, resume)
            turns.append(partial(run_turn, launch, turn, self.runs[-1]))
        self.enter("working")
        with first_error():
            async with trio.open_nursery() as nursery:
                if self.held and meta.tier == "propose":
                    nursery.start_soon(self._count_edits, self.held.scratch)
                await together(*turns)
                nursery.cancel_scope.cancel()

    async def _count_edits(self, scratch: Scratch) -> None:
        """Codex reports what its patch tool edits, but not what its commands do."""
        pause = _RECOUNT_SECONDS
        with contextlib.suppress(Failure, OSError):  # A figure for display is not worth a job.
            while True:
                await self._stirred.wait()
                await trio.sleep(pause)
                self._stirred, started = trio.Event(), trio.current_time()
                self._files_in_tree = await count_edits(self._work.site, scratch)
                self._on_change()
                pause = max(_RECOUNT_SECONDS, 20 * (trio.current_time() - started))

    def _saw_events(self, number: int, count: int) -> None:
        self._latest = self.runs[number].transcript
        if self._latest.completed:  # No event follows that one.
            with contextlib.suppress(OSError):
                self._work.site.folder.write_answers(self.answers)
        self._stirred.set()
        self._meta.session_id = self.runs[0].transcript.thread_id or self._meta.session_id
        self.events_seen += count
        self.last_event_at = self._services.store.now()
        self._on_change()

    async def settle_accounts(self) -> None:
        """Put what the runs used and saw into meta, and tell the RateLimitActor."""
        meta, runs = self._meta, self.runs
        for run in runs:
            meta.model = meta.model or run.model
            meta.command_exit_code = meta.command_exit_code or run.exit_code
            if run.usage:
                meta.usage = meta.usage.plus(run.usage) if meta.usage else run.usage
            if run.transcript.answer_was_cut:
                meta.truncated, meta.truncation_hint = True, "The answer is past MAX_OUTPUT_BYTES."
        warnings = dict.fromkeys(text for run in runs for text in run.transcript.warnings)
        meta.compat_warnings += [self._work.clean(text)[:300] for text in list(warnings)[:5]]
        quota = max((run.quota for run in runs if run.quota), key=lambda q: q.as_of, default=None)
        with trio.move_on_after(1), contextlib.suppress(Failure):  # Advice must not hold up work.
            if quota and self._account:
                meta.rate_limit = quota.report(self._services.store.now())
                meta.rate_limit.source = "current_run"
                await self._services.rate_limit.ask(RecordQuota(self._account, quota))
            elif runs:
                meta.rate_limit = await self._services.rate_limit.ask(GetRateLimit())
