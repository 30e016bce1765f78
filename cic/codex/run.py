"""Running codex: one paid turn, or one command in the same sandbox."""

import re
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from subprocess import PIPE, STDOUT
from typing import Self

import trio

from cic.base.lines import Tail
from cic.base.processes import GRACE_SECONDS, converse, guarded, signal_group
from cic.base.tasks import in_thread, race
from cic.codex.build import cannot_start
from cic.codex.events import Transcript
from cic.codex.failures import startup_failure, turn_failure
from cic.codex.launch import Command, Launch
from cic.codex.pins import Turn
from cic.codex.policy import overridden_pin
from cic.codex.quota import Quota
from cic.codex.rollout import Rollout, RolloutTail, read_rollout
from cic.contract.common import Step, Usage
from cic.contract.errors import Failure

_LINGER_SECONDS = 2  # For codex to write its history and exit, once its turn has ended.
_STDERR_BYTES = 2**20
COMMAND_WAIT_SECONDS = 10  # How long an interrupt lets a running command finish.
_ROLLOUT_SECONDS, _SAFE_POINT_SECONDS = 0.25, 0.005
# A file to be hidden vanished while the sandbox was being set up. With no thread, nothing is spent.
LOST_A_RACE = re.compile("bwrap: Can't (create file|find source|bind mount|mkdir|get type)")
_MOST_STARTS = 4


OnProgress = Callable[[int, list[Step]], None]
Interrupt = Callable[[], Awaitable[None]]


@dataclass
class Run:
    """One codex process, filled in as it goes, so that a cancelled one still tells what it did."""

    transcript: Transcript
    # Whether the thread holds the prompt, so that a resumed turn need not repeat it.
    has_prompt: bool = False
    exit_code: int | None = None
    failure: Failure | None = None
    usage: Usage | None = None
    quota: Quota | None = None
    model: str | None = None
    effort: str | None = None

    @classmethod
    def start(cls, answer_bytes: int) -> Self:
        return cls(Transcript(answer_bytes))


@asynccontextmanager
async def _started(command: Command, stderr: int) -> AsyncIterator[trio.Process]:
    async with AsyncExitStack() as stack:
        try:
            started = guarded(command.argv, env=command.env, cwd=command.cwd, stderr=stderr)
            process = await stack.enter_async_context(started)
        except OSError as error:
            raise cannot_start(error, command.cwd) from error
        yield process


async def run_codex(
    launch: Launch, turn: Turn, run: Run, on_progress: OnProgress, interrupt: Interrupt
) -> None:
    """Run one turn, which its terminal event decides: the exit code can be wrong either way.

    Once `interrupt` returns, codex is stopped at the next safe moment. The run then has neither
    completed nor failed. `on_progress` gets each count of new events, with their steps.
    """
    before = await in_thread(read_rollout, turn.resume) if turn.resume else Rollout()
    transcript, command = run.transcript, launch.turn_command(turn)
    process = _Exec(run, RolloutTail(turn.prompt, before.size), on_progress)
    try:
        for _ in range(_MOST_STARTS):
            stderr = await process.run(command, interrupt)
            if transcript.thread_id or not LOST_A_RACE.search(stderr):
                break
    finally:
        process.finish()
        if run.has_prompt and transcript.thread_id:
            launch.briefed.add(transcript.thread_id)
        with trio.CancelScope(shield=True):
            _account(run, before, await in_thread(read_rollout, transcript.thread_id))
    if run.failure or process.was_interrupted:
        return
    if transcript.turn_error is not None:
        run.failure = turn_failure(
            transcript.turn_error,
            model=turn.model,
            effort=turn.effort,
            quota=run.quota,
            now=time.time(),
        )
    elif not transcript.completed:
        run.failure = startup_failure(run.exit_code, f"{stderr}\n{transcript.last_error or ''}")


class _Exec:
    """Follows `codex exec` through its event stream and its rollout."""

    def __init__(self, run: Run, tail: RolloutTail, report: OnProgress) -> None:
        self._run, self._tail, self._on_progress = run, tail, report
        self._transcript = run.transcript
        self._from_rollout: list[Step] = []
        self.was_interrupted = False

    async def run(self, command: Command, interrupt: Interrupt) -> str:
        """Run codex to its end, and return the end of its stderr."""
        stderr, self._linger = Tail(_STDERR_BYTES), trio.CancelScope()
        async with _started(command, PIPE) as codex:
            with self._linger:
                await race(
                    partial(converse, codex, command.stdin, self._feed, stderr.feed),
                    partial(self._interrupt, codex, interrupt),
                    self._follow_rollout,
                )
            self._feed(b"\n")
            self._run.exit_code = codex.returncode
        return stderr.text

    def finish(self) -> None:
        self._read_rollout()
        cut = [Step(kind="command", text=text) for text in self._transcript.open_commands.values()]
        self._report(0, cut)

    def _feed(self, chunk: bytes) -> None:
        events, steps = self._transcript.feed(chunk)
        if not events:
            return
        warnings = self._transcript.warnings
        if overridden := next(filter(None, map(overridden_pin, warnings)), None):
            self._run.failure = overridden
            self._linger.cancel()
        if self._transcript.has_ended:
            self._stop_within(_LINGER_SECONDS)
        self._read_rollout()
        self._report(events, steps)

    def _stop_within(self, seconds: float) -> None:
        self._linger.deadline = min(self._linger.deadline, trio.current_time() + seconds)

    def _read_rollout(self) -> None:
        self._from_rollout += self._tail.read(self._transcript.thread_id)

    def _report(self, events: int, steps: list[Step]) -> None:
        """Report steps, after those that only the rollout has: refused commands, failed patches."""
        run, transcript, tail = self._run, self._transcript, self._tail
        unreported = [
            step
            for step in self._from_rollout
            if step.kind != "command" or not transcript.claim(step.text)
        ]
        self._from_rollout = []
        had_prompt = run.has_prompt
        run.has_prompt = tail.has_prompt or transcript.has_worked or transcript.completed
        if events or steps or unreported or run.has_prompt != had_prompt:
            self._on_progress(events, [*unreported, *steps])

    async def _follow_rollout(self) -> None:
        while True:
            self._read_rollout()
            await trio.sleep(_ROLLOUT_SECONDS)  # Time for the stream to report the same commands.
            self._report(0, [])

    async def _interrupt(self, codex: trio.Process, interrupt: Interrupt) -> None:
        """Send SIGINT once the thread holds the prompt and the output of every finished call."""
        transcript, tail = self._transcript, self._tail

        async def until(condition: Callable[[], object]) -> None:
            self._read_rollout()
            while not condition():
                await trio.sleep(_SAFE_POINT_SECONDS)
                self._read_rollout()

        await interrupt()
        await until(lambda: tail.has_prompt or transcript.has_worked)
        with trio.move_on_after(COMMAND_WAIT_SECONDS):
            await until(lambda: not (transcript.open_commands or tail.open_calls))
        with trio.move_on_after(1):  # A command's output is recorded just after its event.
            await until(lambda: transcript.open_commands or not tail.open_calls)
        if not transcript.has_ended:
            self.was_interrupted = True
            signal_group(codex.pid, signal.SIGINT)
            self._stop_within(GRACE_SECONDS)
        await trio.sleep_forever()


def _account(run: Run, before: Rollout, after: Rollout) -> None:
    """Record the run's own share of usage: Codex counts tokens over the whole thread."""
    total = run.transcript.thread_usage or after.usage
    run.usage = total.plus(before.usage, -1) if total and before.usage else total
    run.quota = after.quota if after.quota != before.quota else None
    run.model, run.effort = after.model, after.effort


async def run_command(launch: Launch, command: str, on_output: Callable[[bytes], None]) -> int:
    async with _started(launch.shell_command(command), STDOUT) as process:
        await converse(process, b"", on_output, on_output)
        return await process.wait()
