"""The host goes away, in each of its ways."""

import contextlib
import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from cic import __version__
from cic.cli.front import stop_signals
from cic.codex.scripted_model import script
from tests.support.driver import LEGACY, MODERN
from tests.support.faults import (
    EDIT,
    HANG,
    alive,
    assert_has_the_edit,
    await_command,
    descendants,
    linux_only,
    start_stuck_delegate,
    supervisor_of,
)
from tests.support.turns import Gate
from tests.support.world import CIC, until

pytestmark = linux_only

HELLO = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "t", "version": "0"}}


def line(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"


@pytest.fixture(autouse=True)
def _not_under_nohup():
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize(
    ("how", "logged"),
    [
        (signal.SIGINT, "SIGINT"),
        (signal.SIGTERM, "SIGTERM"),
        (signal.SIGKILL, "the front process has ended"),
        (signal.SIGHUP, "SIGHUP"),
        (None, "stdin ended"),
    ],
)
def test_background_jobs_outlive_the_host_and_foreground_work_is_kept(
    world, in_process_server, monkeypatch, how, logged
):
    gate, log = Gate(monkeypatch), world.top / "cic.log"
    server = world.serve(log_level="info", log_file=log)
    behind = server.call("codex_consult_async", question=script({"gate": True, "say": "Finished."}))
    server.begin(
        "tools/call", {"name": "codex_delegate", "arguments": {"task": script(EDIT, HANG)}}
    )
    await_command(world)
    family = descendants(server.process.pid)

    if how:
        os.killpg(server.process.pid, how)  # As a closing terminal does; the front is alone in it.
    else:
        server.process.stdin.close()

    assert server.process.wait(30) == -(how or 0)
    successor = in_process_server()
    [foreground] = {job["job_id"] for job in successor.call("codex_job_list")["jobs"]} - {
        behind["job_id"]
    }
    stopped = successor.call("codex_job_result", job_id=foreground, wait_seconds=30)
    assert stopped["error"]["code"] == "job_cancelled"
    assert_has_the_edit(stopped, partial=True)
    assert successor.call("codex_job_status", job_id=behind["job_id"])["status"] == "running"
    gate.open()
    result = successor.call("codex_job_result", job_id=behind["job_id"], wait_seconds=30)
    assert result["summary"] == "Finished."
    until(lambda: not alive(family) and not world.processes())
    assert f"shutting down: {logged}" in log.read_text()
    assert "Traceback" not in world.log.read_text()


def test_a_signal_to_the_supervisor_itself_stops_background_jobs_too(world, in_process_server):
    server = world.serve()
    job_id = start_stuck_delegate(world, server)

    os.kill(supervisor_of(server), signal.SIGTERM)

    until(lambda: not world.processes())
    result = in_process_server().call("codex_job_result", job_id=job_id)
    assert result["error"]["code"] == "job_cancelled"
    assert_has_the_edit(result, partial=True)


@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_cancelling_a_wait_leaves_the_job_and_cancelling_a_run_keeps_its_work(world, era):
    server = world.serve(client={"era": era, "roots": None})

    def begin(tool, token, **arguments):
        params = {"name": tool, "arguments": arguments, "_meta": {"progressToken": token}}
        request = server.begin("tools/call", params)
        until(lambda: "working: sleep 987" in progress(token, "message"))
        return request

    def progress(token, field):
        sent = [note["params"] for note in server.notifications if "params" in note]
        return [params[field] for params in sent if params.get("progressToken") == token]

    def cancel(request):
        server.send({"method": "notifications/cancelled", "params": {"requestId": request}})

    run = begin("codex_delegate", "run", task=script(EDIT, HANG))
    job_id = server.call("codex_job_list")["jobs"][0]["job_id"]
    cancel(begin("codex_job_result", "wait", job_id=job_id, wait_seconds=600))
    assert server.call("codex_job_status", job_id=job_id, wait_seconds=0.3)["status"] == "running"
    cancel(run)

    result = server.call("codex_job_result", job_id=job_id, wait_seconds=30)
    assert result["error"]["code"] == "job_cancelled"
    assert_has_the_edit(result, partial=True)
    assert progress("run", "progress") == sorted(set(progress("run", "progress")))


@pytest.mark.parametrize("how", ["front killed", "pipe closed"])
def test_a_host_that_stopped_reading_does_not_keep_the_server(world, how):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [CIC, "serve"], env=world.environment(log_level="info"), **pipes
    ) as front:
        requests = [line(id=0, method="initialize", params=HELLO)]
        requests += [line(method="notifications/initialized")]
        requests += [line(id=number, method="tools/list") for number in range(1, 40)]
        front.stdin.write(b"".join(requests))
        front.stdin.flush()
        assert front.stdout.readline() and front.stdout.readline()  # noqa: PT018
        with contextlib.suppress(subprocess.TimeoutExpired):
            front.wait(0.3)  # For the pipe to fill.

        front.kill() if how == "front killed" else front.stdout.close()

        until(lambda: not world.processes())
        assert (b"broken pipe" in front.stderr.read()) == (how == "pipe closed")


def test_nohup_is_respected():
    assert signal.SIGHUP in stop_signals()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    assert stop_signals() == [signal.SIGINT, signal.SIGTERM]


def test_a_terminal_is_left_in_blocking_mode(world):
    keyboard, terminal = pty.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as stdio:
        keys.write(b"\x04")
        done = subprocess.run([CIC, "serve"], env=world.env, stdin=stdio, stdout=stdio, check=False)

        assert (done.returncode, os.get_blocking(terminal)) == (0, True)


def test_a_crash_leaves_one_line_and_nothing_on_stdout(world):
    program = (
        "from cic.cli import entry; from cic.server import stdio\n"
        "def crash(*_): raise ValueError('first\\nsecond ghp_' + 'a1B2c3' * 6)\n"
        "stdio.make_server = crash; entry.serve()"
    )

    done = world.run(sys.executable, "-c", program, check=False)

    [said] = done.stderr.decode().splitlines()
    assert said.endswith(
        f"cic {__version__} crashed: ValueError: first second [redacted: secret value]. "
        "Reconnect with /mcp."
    )
    assert (done.returncode, done.stdout) == (70, b"")
