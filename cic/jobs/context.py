"""What a run kind works with: sandboxes, turns of Codex, and commands."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial, reduce
from typing import Any, Protocol

import trio

from cic.base.tasks import race, together
from cic.codex.failures import refuses_schema
from cic.codex.pins import Turn
from cic.codex.run import Run, run_codex
from cic.contract.common import Meta, Step, Usage, Verification
from cic.jobs import checks
from cic.jobs.child import Child
from cic.jobs.corrections import Corrections
from cic.jobs.env import JobEnv
from cic.jobs.progress import Progress
from cic.jobs.slots import Slots
from cic.jobs.spec import JobSpec
from cic.jobs.thread import Copy, Thread
from cic.scratch.start import FolderStart
from cic.secrets.redact import sanitize
from cic.store.records import iso

RETRY_SECONDS = (2, 5, 10, 20, 40, 60)  # After a passing failure. The last one repeats.
_NO_SCHEMA = "The provider refused the output schema, so the prompt asked for the answer's form."

Checkpoint = Callable[[], Awaitable[object]]


class Host(Protocol):
    """What a job needs from the actors around it."""

    def now(self) -> float: ...
    def on_change(self) -> None: ...
    async def open_copy(self, start: FolderStart, commit: str | None, tree: str | None) -> Copy: ...
    def check_copy(
        self, start: FolderStart, tree: str | None
    ) -> contextlib.AbstractAsyncContextManager[Copy]: ...
    def foreign_copy(
        self, used: Copy, start: FolderStart, commit: str
    ) -> contextlib.AbstractAsyncContextManager[Copy]: ...
    async def start_child(self, run: Any, rivals: list[str]) -> Child: ...
    async def wait_for_quota(self, run: Run, until: float) -> None: ...


class JobContext:
    def __init__(self, spec: JobSpec, env: JobEnv, slots: Slots, host: Host) -> None:
        self.spec, self._env, self._slots, self._host = spec, env, slots, host
        self.is_background = spec.background
        self.copies: list[Copy] = []
        # The first is the job's own: the one that a follow-up continues.
        self.threads: list[Thread] = []
        self._commands_run, self._warnings = 0, list[str]()
        self.progress = Progress(env.folder, self.clean, host.now, host.on_change)
        self.corrections = Corrections(
            env.folder, lambda text: self.progress.add(Step(kind="correction", text=text))
        )

    @property
    def runs(self) -> list[Run]:
        return [run for thread in self.threads for run in thread.runs]

    @property
    def prompt_sent(self) -> bool:
        return any(run.has_prompt for thread in self.threads[:1] for run in thread.runs)

    def clean(self, text: str) -> str:
        """Rewrite the copies' paths as the user's own, and redact."""
        for copy in self.copies:
            text = copy.launch.in_user_paths(text)
        return sanitize(text)

    async def open_sandbox(
        self, start: FolderStart, commit: str | None = None, tree: str | None = None
    ) -> Copy:
        """Open a copy of `start`. With `commit` as its HEAD it is writable, and holds `tree`."""
        self.copies.append(copy := await self._host.open_copy(start, commit, tree))
        return copy

    @contextlib.asynccontextmanager
    async def sandbox_for_check(
        self, start: FolderStart, tree: str | None = None
    ) -> AsyncIterator[Copy]:
        """Open a writable copy of `tree`, or of the snapshot, to be thrown away after a check."""
        async with self._host.check_copy(start, tree) as copy:
            self.copies.append(copy)
            yield copy

    def foreign_sandbox(
        self, used: Copy, start: FolderStart, commit: str
    ) -> contextlib.AbstractAsyncContextManager[Copy]:
        """Close `used`, and open a clean, writable copy of `commit` in its tree.

        It has no ALLOW_HOSTS, since code under review may be a stranger's.
        """
        return self._host.foreign_copy(used, start, commit)

    async def start_child(self, run: Any, rivals: list[str]) -> Child:
        """Start a run kind as a job of its own, which cannot outlive this one."""
        return await self._host.start_child(run, rivals)

    def new_thread(self, copy: Copy, schema: Mapping[str, Any] | None) -> Thread:
        """Add a thread. In a follow-up, the first one continues the followed job's."""
        resume = None if self.threads else self.spec.meta.session_id
        self.threads.append(thread := Thread(copy, schema, resume))
        return thread

    async def run_turn(
        self, thread: Thread, prompt: str = "", checkpoint: Checkpoint | None = None
    ) -> None:
        """Run Codex on `prompt` until it has answered, or has failed for good.

        A correction, an outage or a usage limit ends one codex process, and the next one resumes
        the thread. `checkpoint` is called before each wait.
        """
        retries = 0
        while True:
            async with self._slots.take(partial(self.progress.enter, "queued")):
                run = await self._run_codex(thread, prompt)
            prompt = "" if run.has_prompt else prompt
            if thread.schema and refuses_schema(run.transcript.turn_error or ""):
                prompt = f"{prompt}\n\n{thread.drop_schema()}".lstrip()
                self._warnings.append(_NO_SCHEMA)
            elif run.failure:
                retries = 0 if run.transcript.has_worked else retries
                if not await self._wait_out(run, retries, checkpoint):
                    return
                retries += 1
            elif thread.completed and not self._is_behind(thread):
                return

    def is_corrected(self) -> bool:
        """Say whether a late correction calls for another turn. If not, refuse any more."""
        answered = [thread for thread in self.threads if thread.completed]
        if answered and not any(map(self._is_behind, answered)):
            self.corrections.close()
        return any(map(self._is_behind, answered))

    async def answer_corrections(self) -> None:
        """Give each thread that has answered the corrections that came too late for it."""
        while self.is_corrected():
            behind = [one for one in self.threads if one.completed and self._is_behind(one)]
            await together(*(partial(self.run_turn, thread) for thread in behind))

    def _is_behind(self, thread: Thread) -> bool:
        return thread.corrections_told < len(self.corrections.texts)

    async def _run_codex(self, thread: Thread, prompt: str) -> Run:
        self.corrections.collect()
        corrections, request = self.corrections.texts, self.spec.request
        text = thread.next_prompt(prompt, corrections[thread.corrections_told :])
        isolation, effort = self.spec.meta.isolation, request.reasoning_effort
        turn = Turn(text, thread.schema, isolation, request.model, effort, thread.id)

        def on_progress(events: int, steps: list[Step]) -> None:
            if run.has_prompt:
                thread.id = run.transcript.thread_id or thread.id
                if thread.corrections_told < len(corrections):
                    thread.corrections_told = len(corrections)
                    listening = (one for one in self.threads if one is thread or not one.failure)
                    self.corrections.mark_delivered(min(t.corrections_told for t in listening))
            if events:
                self.progress.count_events(events)
                self.progress.enter(thread.phase, run.transcript.current)
            for step in steps:
                self._commands_run += step.kind == "command"
                self.progress.add(step)
            if events and run.transcript.completed:
                self.save_answers()
            self._host.on_change()

        thread.runs.append(run := Run.start(self._env.settings.max_output_bytes))
        if thread.has_answered:
            self.save_answers()
        self.progress.enter(thread.phase)
        corrected = partial(self.corrections.wait_past, len(corrections))
        await run_codex(thread.copy.launch, turn, run, on_progress, interrupt=corrected)
        return run

    def save_answers(self) -> None:
        """Keep the answers on disk, for the process that may have to finish this job."""
        answers = [thread.answer for thread in self.threads if thread.has_answered]
        with contextlib.suppress(OSError):
            self._env.folder.write_answers(
                answers, are_final=all(t.completed for t in self.threads[:1])
            )

    async def _wait_out(self, run: Run, retries: int, checkpoint: Checkpoint | None) -> bool:
        """Wait for the cause of the run's failure to pass. False if the job must not wait."""
        assert run.failure
        error, delay = run.failure.error, float(RETRY_SECONDS[min(retries, len(RETRY_SECONDS) - 1)])
        is_limit = error.code == "codex_rate_limited" and self.spec.request.wait_for_quota
        is_outage = error.code == "codex_unavailable" and self.is_background
        if is_limit:
            delay = max(delay, (error.retry_after_ms or 0) / 1000)
        elif not is_outage or delay >= self._slots.seconds_left:
            return False
        until = self._host.now() + delay
        if checkpoint:
            await checkpoint()
        reason = f"for {'quota' if is_limit else 'the provider'}, until {iso(until)[:19]}Z"
        self.progress.notice(f"Waiting {reason}.")
        self.progress.enter("waiting", reason)
        if is_limit:
            with self._slots.given_up():
                await self._host.wait_for_quota(run, until)
        else:
            await trio.sleep(delay)
        return True

    async def run_check(self, copy: Copy, check: Verification) -> None:
        """Run `check.command` in the sandbox, and fill `check` in, even if cancelled.

        A correction stops the command, since the files that it checks are about to change.
        """
        told = min(one.corrections_told for one in self.threads)
        try:
            await race(
                partial(checks.run_check, copy, check, self.clean),
                partial(self.corrections.wait_past, told),
            )
        finally:
            code, tail = check.exit_code, check.output_tail
            self.progress.add(
                Step(kind="command", text=check.command, exit_code=code, output_tail=tail)
            )

    def meta(self) -> Meta:
        """Describe the job from its spec, and from what its sandboxes and turns have reported."""
        meta, runs = self.spec.meta, self.runs
        launches = [copy.launch for copy in self.copies]
        remarks = list(dict.fromkeys(text for run in runs for text in run.transcript.warnings))
        compat = [*meta.compat_warnings, *(w for one in launches for w in one.compat_warnings)]
        compat += self._warnings
        compat += [self.clean(text)[:300] for text in remarks[:5]]
        usages = [run.usage for run in runs if run.usage]
        exits = [thread.runs[-1].exit_code for thread in self.threads if thread.runs]
        was_cut = any(run.transcript.answer_was_cut for run in runs)
        return meta.replace(
            scratch_mode=launches[0].mode if launches else None,
            compat_warnings=[*dict.fromkeys(compat)],
            security_warnings=[*dict.fromkeys(w for x in launches for w in x.security_warnings)],
            session_id=self.threads[0].id if self.threads else meta.session_id,
            model=meta.model or next((run.model for run in runs if run.model), None),
            reasoning_effort=next((run.effort for run in runs if run.effort), None),
            commands_run=self._commands_run,
            command_exit_code=next(filter(None, exits), exits[-1] if exits else None),
            usage=reduce(Usage.plus, usages) if usages else None,
            truncated=was_cut,
            truncation_hint="The answer is past MAX_OUTPUT_BYTES." if was_cut else None,
        )
