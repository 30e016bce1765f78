"""Running codex: one paid turn, or one command in the same sandbox."""

import re
import shutil
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from subprocess import PIPE, STDOUT

import trio

from cic.base.lines import Tail
from cic.base.processes import converse, guarded
from cic.base.tasks import in_thread
from cic.codex import pins
from cic.codex.build import Build, cannot_start
from cic.codex.context import in_context
from cic.codex.events import Transcript
from cic.codex.failures import startup_failure, turn_failure
from cic.codex.pins import Sandbox, Turn
from cic.codex.quota import Quota
from cic.codex.rollout import Rollout, read_rollout
from cic.contract.common import Usage
from cic.contract.errors import Failure

_LINGER_SECONDS = 2  # For codex to write its history and exit, once its turn has ended.
_STDERR_BYTES = 2**20
# A file to be hidden vanished while the sandbox was being set up. With no thread, nothing is spent.
LOST_A_RACE = re.compile("bwrap: Can't (create file|find source|bind mount|mkdir|get type)")
_MOST_STARTS = 4


@dataclass(frozen=True)
class Launch:
    """A codex that has passed its checks for one sandbox."""

    build: Build
    sandbox: Sandbox
    env: Mapping[str, str]
    # As `env`, but with a blank CODEX_HOME where the user's config is to be ignored.
    helper_env: Mapping[str, str]
    mcp_servers_off: Sequence[str]
    mcp_servers_on: Sequence[str]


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
async def _started(
    argv: Sequence[str], env: Mapping[str, str], sandbox: Sandbox, stderr: int
) -> AsyncIterator[trio.Process]:
    async with AsyncExitStack() as stack:
        try:
            started = guarded(argv, env=env, cwd=sandbox.cwd, stderr=stderr)
            process = await stack.enter_async_context(started)
        except OSError as error:
            raise cannot_start(error, sandbox.cwd) from error
        yield process


async def run_turn(launch: Launch, turn: Turn, run: Run) -> None:
    """The terminal event decides the outcome: the exit code can be wrong either way."""
    turn = in_context(turn, launch.build, launch.sandbox)
    argv = pins.exec_argv(launch.build, launch.sandbox, turn, launch.mcp_servers_off)
    before = await in_thread(read_rollout, turn.resume) if turn.resume else Rollout()
    transcript = run.transcript
    try:
        for _ in range(_MOST_STARTS):
            stderr = await _exec(launch, argv, turn.prompt, run)
            if transcript.thread_id or not LOST_A_RACE.search(stderr):
                break
    finally:
        with trio.CancelScope(shield=True):
            _account(run, before, await in_thread(read_rollout, transcript.thread_id))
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


async def _exec(launch: Launch, argv: Sequence[str], prompt: str, run: Run) -> str:
    """Returns the end of codex's stderr."""
    transcript, stderr, linger = run.transcript, Tail(_STDERR_BYTES), trio.CancelScope()

    def on_stdout(chunk: bytes) -> None:
        transcript.feed(chunk)
        if transcript.has_ended:
            linger.deadline = min(linger.deadline, trio.current_time() + _LINGER_SECONDS)

    async with _started(argv, launch.env, launch.sandbox, PIPE) as codex:
        with linger:
            await converse(codex, prompt.encode(errors="replace"), on_stdout, stderr.feed)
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
    shell = shutil.which("bash") or "/bin/sh"
    argv = pins.sandbox_argv(launch.build, launch.sandbox, [shell, "-c", "--", command])
    async with _started(argv, launch.helper_env, launch.sandbox, STDOUT) as process:
        await converse(process, b"", on_output, on_output)
        return await process.wait()
