"""Child processes that never outlive their use."""

import contextlib
import os
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from subprocess import DEVNULL, PIPE, CompletedProcess
from typing import Any, BinaryIO

import trio

GRACE_SECONDS = 5
_DRAIN_SECONDS = 0.25

# Passed as text, so that a running server does not need its installed files.
_GUARD = Path(__file__).with_name("guard.sh").read_text()


def signal_group(group: int, number: signal.Signals) -> None:
    # macOS answers EPERM for a group that holds only zombies.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


async def run(
    argv: Sequence[str | bytes],
    *,
    env: Mapping[str, str],
    cwd: Path,
    stdin: bytes = b"",
    stdout: BinaryIO | None = None,
) -> CompletedProcess[bytes]:
    """Run a short, trusted command to its end. Cancelling kills it and its children."""

    async def kill(process: trio.Process) -> None:
        signal_group(process.pid, signal.SIGKILL)

    output: dict[str, Any] = {"stdout": stdout} if stdout else {"capture_stdout": True}
    return await trio.run_process(
        argv,
        env=env,
        cwd=cwd,
        stdin=stdin or DEVNULL,
        capture_stderr=True,
        check=False,
        start_new_session=True,
        deliver_cancel=kill,
        **output,
    )


@contextlib.asynccontextmanager
async def guarded(
    argv: Sequence[str | bytes],
    *,
    env: Mapping[str, str],
    cwd: Path,
    stderr: int = PIPE,
    grace: float | None = None,
) -> AsyncIterator[trio.Process]:
    """Start a process that is killed, with its descendants, when the block is left or cic dies.

    PR_SET_PDEATHSIG would not do: only Linux has it, and it follows the thread that spawned the
    child, which under trio is short-lived.
    """
    guard = await trio.lowlevel.open_process(
        ["/bin/sh", "-c", _GUARD],
        env={"PATH": os.defpath},
        cwd="/",
        stdin=PIPE,
        stdout=DEVNULL,
        stderr=DEVNULL,
        process_group=0,
    )
    started = [guard]
    try:
        child = await trio.lowlevel.open_process(
            argv, env=env, cwd=cwd, stdin=PIPE, stdout=PIPE, stderr=stderr, start_new_session=True
        )
        started.append(child)
        assert guard.stdin
        with trio.CancelScope(shield=True):
            await guard.stdin.send_all(b"%d\n" % child.pid)
        yield child
    finally:
        for child in started[1:]:
            if child.returncode != 0:  # After a clean exit it has tidied up for itself.
                await _stop(guard, child, grace or GRACE_SECONDS)
        for process in started:
            signal_group(process.pid, signal.SIGKILL)
        with trio.move_on_after(GRACE_SECONDS, shield=True):
            for process in started:
                for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                    await pipe.aclose()
                await process.wait()


async def _stop(guard: trio.Process, child: trio.Process, grace: float) -> None:
    assert guard.stdin
    with trio.move_on_after(grace + GRACE_SECONDS, shield=True):
        with trio.move_on_after(grace), contextlib.suppress(trio.BrokenResourceError):
            await guard.stdin.send_all(b"stop\n")
            await child.wait()
        await guard.stdin.aclose()
        await guard.wait()


async def converse(
    process: trio.Process,
    stdin: bytes,
    on_stdout: Callable[[bytes], None],
    on_stderr: Callable[[bytes], None],
) -> None:
    """Feed and drain a process until it exits, even if a descendant keeps its pipes open."""

    async def feed(pipe: trio.abc.SendStream) -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            async with pipe:
                await pipe.send_all(stdin)

    async def drain(pipe: trio.abc.ReceiveStream, deliver: Callable[[bytes], None]) -> None:
        async for chunk in pipe:
            deliver(bytes(chunk))

    assert process.stdin
    async with trio.open_nursery() as nursery:
        nursery.start_soon(feed, process.stdin)
        for pipe, deliver in ((process.stdout, on_stdout), (process.stderr, on_stderr)):
            if pipe:
                nursery.start_soon(drain, pipe, deliver)
        await process.wait()
        nursery.cancel_scope.relative_deadline = _DRAIN_SECONDS


async def run_guarded(
    argv: Sequence[str | bytes], *, env: Mapping[str, str], cwd: Path
) -> CompletedProcess[bytes]:
    """As `run`, for a command that may hang, or start others outside its group."""
    stdout, stderr = bytearray(), bytearray()
    async with guarded(argv, env=env, cwd=cwd) as process:
        await converse(process, b"", stdout.extend, stderr.extend)
        return CompletedProcess(argv, await process.wait(), bytes(stdout), bytes(stderr))
