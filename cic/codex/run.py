"""Running codex: one paid turn, or one command in the same sandbox."""

import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from subprocess import PIPE, STDOUT

import trio

from cic.base.lines import Tail
from cic.base.processes import converse, guarded
from cic.base.tasks import in_thread
from cic.codex.build import cannot_start
from cic.codex.events import Transcript
from cic.codex.failures import startup_failure, turn_failure
from cic.codex.launch import Command, Launch
from cic.codex.pins import Turn
from cic.codex.quota import Quota
from cic.codex.rollout import Rollout, read_rollout
from cic.contract.common import Usage
from cic.contract.errors import Failure

_LINGER_SECONDS = 2  # For codex to write its history and exit, once its turn has ended.
_STDERR_BYTES = 2**20
# A file to be hidden vanished while the sandbox was being set up. With no thread, nothing is spent.
LOST_A_RACE = re.compile("bwrap: Can't (create file|find source|bind mount|mkdir|get type)")
_MOST_STARTS = 4


@dataclass
class Run:
    """One turn, filled in as it goes, so that a cancelled one still tells what it did."""

    transcript: Transcript
    exit_code: int | None = None
    failure: Failure | None = None
    usage: Usage | None = None
    quota: Quota | None = None
    model: str | None = None


@asynccontextmanager
async def _started(command: Command, stderr: int) -> AsyncIterator[trio.Process]:
    async with AsyncExitStack() as stack:
        try:
            started = guarded(command.argv, env=command.env, cwd=command.cwd, stderr=stderr)
            process = await stack.enter_async_context(started)
        except OSError as error:
            raise cannot_start(error, command.cwd) from error
        yield process


async def run_turn(launch: Launch, turn: Turn, run: Run) -> None:
    """The terminal event decides the outcome: the exit code can be wrong either way."""
    command = launch.turn_command(turn)
    before = await in_thread(read_rollout, turn.resume) if turn.resume else Rollout()
    transcript = run.transcript
    try:
        for _ in range(_MOST_STARTS):
            stderr = await _exec(launch, command, run)
            if transcript.thread_id or not LOST_A_RACE.search(stderr):
                break
    finally:
        with trio.CancelScope(shield=True):
            _account(run, before, await in_thread(read_rollout, transcript.thread_id))
    if run.failure:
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


async def _exec(launch: Launch, command: Command, run: Run) -> str:
    """Returns the end of codex's stderr."""
    transcript, stderr, linger = run.transcript, Tail(_STDERR_BYTES), trio.CancelScope()

    def on_stdout(chunk: bytes) -> None:
        transcript.feed(chunk)
        if overridden := next(filter(None, map(launch.overridden_pin, transcript.warnings)), None):
            run.failure = overridden
            linger.cancel()
        if transcript.has_ended:
            linger.deadline = min(linger.deadline, trio.current_time() + _LINGER_SECONDS)

    async with _started(command, PIPE) as codex:
        with linger:
            await converse(codex, command.stdin, on_stdout, stderr.feed)
        transcript.feed(b"\n")
        run.exit_code = codex.returncode
    return stderr.text


def _account(run: Run, before: Rollout, after: Rollout) -> None:
    """Codex counts tokens over the whole thread; a run reports its own share."""
    total = run.transcript.thread_usage or after.usage
    run.usage = total.plus(before.usage, -1) if total and before.usage else total
    run.quota = after.quota if after.quota != before.quota else None
    run.model = after.model


async def run_command(launch: Launch, command: str, on_output: Callable[[bytes], None]) -> int:
    async with _started(launch.shell_command(command), STDOUT) as process:
        await converse(process, b"", on_output, on_output)
        return await process.wait()
