import os
from pathlib import Path

import pytest
import trio

from cic.base import processes
from cic.base.tasks import together
from tests.support.faults import alive, descendants, linux_only
from tests.support.world import until

HERE = {"env": {"PATH": os.defpath}, "cwd": Path("/")}


@linux_only
async def test_cancelling_a_command_kills_its_children(tmp_path):
    pid = tmp_path / "pid"
    command = ["sh", "-c", 'sleep 987 & echo $! > "$0.new"; mv "$0.new" "$0"; wait', str(pid)]
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: processes.run(command, **HERE))
        await trio.to_thread.run_sync(until, pid.exists)
        nursery.cancel_scope.cancel()

    until(lambda: not alive([int(pid.read_text())]))


@linux_only
async def test_a_helper_that_keeps_starting_sessions_leaves_none_when_stopped(world):
    helper = "while :; do setsid sleep 985 & sleep 0.002; done"
    command = ["sh", "-c", 'setsid sh -c "$0" & wait', helper]
    async with processes.guarded(command, env=world.env, cwd=world.top):
        await trio.to_thread.run_sync(until, lambda: "sleep 985 " in world.processes().values())

    until(lambda: not world.processes(), 10)


@linux_only
async def test_a_program_that_cannot_start_leaves_no_guard():
    before = set(descendants(os.getpid()))

    with pytest.raises(FileNotFoundError):
        async with processes.guarded(["/absent"], **HERE):
            pass

    assert set(descendants(os.getpid())) <= before


async def test_a_process_that_does_not_read_its_input_blocks_nothing():
    output, errors = [], []
    async with processes.guarded(["sh", "-c", "echo out; echo err >&2"], **HERE) as process:
        await processes.converse(process, bytes(10**6), output.append, errors.append)

    assert (output, errors) == ([b"out\n"], [b"err\n"])


async def test_together_raises_the_first_error_alone_and_stops_the_rest():
    async def fail():
        raise KeyError

    with pytest.raises(KeyError):
        await together(trio.sleep_forever, lambda: together(fail, fail))
