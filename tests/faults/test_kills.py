"""The supervisor is killed, jobs are cancelled, and codex misbehaves."""

import json
import os
import signal

import pytest

from cic.actors.job import JobActor
from cic.base import processes
from cic.codex import run
from cic.codex.scripted_model import script
from cic.runs.delegate import run as delegate
from tests.support.faults import (
    EDIT,
    HANG,
    alive,
    assert_has_the_edit,
    await_command,
    descendants,
    linux_only,
    memory_mib,
    start_stuck_delegate,
    supervisor_of,
)
from tests.support.world import until

pytestmark = linux_only

# As npm's launcher: codex is a child, TERM is passed on, and the exit status says nothing.
LAUNCHER = """exec 3<&0; "$CODEX" "$@" <&3 & child=$!
trap 'kill $child' TERM; wait; wait; exit 0"""
SAID = json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": "Paid."}})
ANSWER = f"""echo '{SAID}'; echo '{{"type": "turn.completed"}}'"""


def test_a_killed_supervisor_takes_codex_with_it_and_loses_no_work(world, in_process_server):
    codex = world.fake_codex(f"mkdir {world.top}/once && setsid sleep 986 &\n{LAUNCHER}")
    server = world.serve(codex_bin=codex, max_parallel=2)
    working = start_stuck_delegate(world, server)
    task = script(EDIT, {"say": {"summary": "I added new.txt."}})
    verify = "echo litter > litter.txt; sleep 987"
    verifying = server.call("codex_delegate_async", task=task, verify=verify)["job_id"]
    queued = server.call("codex_consult_async", question="Hello?")["job_id"]
    await_command(world, count=2)
    family, successor = descendants(server.process.pid), in_process_server()
    until(lambda: successor.call("codex_job_status", job_id=working)["events_seen"])

    os.kill(supervisor_of(server), signal.SIGKILL)

    until(lambda: not alive(family) and not world.processes())
    listed = successor.call("codex_job_list")["jobs"]
    assert [(job["status"], job["error_code"]) for job in listed] == [("failed", "job_failed")] * 3
    half, whole, nothing = [
        successor.call("codex_job_result", job_id=job) for job in (working, verifying, queued)
    ]
    assert_has_the_edit(half, partial=True)
    assert_has_the_edit(whole, partial=False)
    assert whole["summary"] == "I added new.txt."
    assert str(world.trees) not in half["error"]["message"]
    assert "patch" not in nothing
    assert not list(world.trees.glob("*/owner"))
    resumed = successor.call(
        "codex_delegate", task=script({}), **half["error"]["repair"]["arguments"]
    )
    assert_has_the_edit(resumed, partial=False)


def test_a_git_that_is_stuck_counting_edits_dies_with_the_supervisor(world):
    server = world.serve()
    server.call("codex_delegate_async", task=script({"sh": "mkfifo .gitignore"}, HANG))
    until(lambda: any("ls-files -z --modified" in line for line in world.processes().values()))

    os.kill(supervisor_of(server), signal.SIGKILL)

    until(lambda: not world.processes())


def test_a_git_that_is_stuck_counting_edits_is_stopped_at_gits_timeout(world, in_process_server):
    def is_counting():
        return any("ls-files -z --modified" in line for line in world.processes().values())

    server = in_process_server(git_timeout_seconds=3)
    job = server.call("codex_delegate_async", task=script({"sh": "mkfifo .gitignore"}, HANG))
    until(is_counting)

    until(lambda: not is_counting(), 15)

    status = server.call("codex_job_status", job_id=job["job_id"])
    assert status["activity"]["phase"] == "working"


@pytest.mark.parametrize("launcher", [None, LAUNCHER], ids=["native", "launcher"])
def test_cancelling_from_both_servers_stops_everything_and_keeps_the_edits(
    world, in_process_server, launcher
):
    owner = in_process_server(**({"codex_bin": world.fake_codex(launcher)} if launcher else {}))
    other = in_process_server()
    job_id = start_stuck_delegate(world, owner)

    first, second = (other, owner) if launcher else (owner, other)
    replies = [server.call("codex_job_cancel", job_id=job_id) for server in (first, second, first)]

    assert [reply["status"] for reply in replies] == ["cancelled"] * 3
    assert "codex_job_result" in replies[0]["detail"]
    until(lambda: not world.processes())
    assert_has_the_edit(other.call("codex_job_result", job_id=job_id), partial=True)


def test_cancelling_during_verify_keeps_the_answer_and_the_whole_patch(world, in_process_server):
    server, task = in_process_server(), script(EDIT, {"say": {"summary": "Added."}})
    job_id = server.call("codex_delegate_async", task=task, verify=HANG["sh"])["job_id"]
    await_command(world)

    assert server.call("codex_job_status", job_id=job_id)["activity"]["phase"] == "verifying"
    assert server.call("codex_job_cancel", job_id=job_id)["status"] == "cancelled"

    result = server.call("codex_job_result", job_id=job_id)
    assert result["summary"] == "Added."
    assert_has_the_edit(result, partial=False)
    until(lambda: not world.processes())


@pytest.mark.parametrize(
    "body",
    [
        "trap '' TERM; sleep 987; exit",
        "(trap '' TERM; sleep 987) & wait; exit",
        "setsid sh -c 'sleep 987; exit' & wait; exit",
        "bash -c 'set -m; sleep 987 &'; sleep 986; exit",
    ],
    ids=[
        "codex",
        "its child",
        "a child in a session of its own",
        "an orphan in a group of its own",
    ],
)
def test_what_ignores_term_is_killed(world, in_process_server, monkeypatch, body):
    monkeypatch.setattr(processes, "GRACE_SECONDS", 0.5)
    server = in_process_server(codex_bin=world.fake_codex(body))
    job_id = server.call("codex_consult_async", question="Hello?")["job_id"]
    await_command(world)

    assert server.call("codex_job_cancel", job_id=job_id)["status"] == "cancelled"
    until(lambda: not world.processes())


def test_an_answer_is_kept_whatever_codex_does_after_it(world, in_process_server, monkeypatch):
    monkeypatch.setattr(run, "_LINGER_SECONDS", 0.2)
    cases = {
        "hang": "sleep 987",
        "flood": "yes '{}'",
        "endless": "cat /dev/zero",
        "orphan": "sleep 987 &",
        "crash": "kill -9 $$",
    }
    branches = "".join(f"*case-{name}*) {body}\n;; " for name, body in cases.items())
    server = in_process_server(
        codex_bin=world.fake_codex(f'{ANSWER}; case "$(cat)" in {branches}esac; exit')
    )

    for name in cases:
        result = server.call("codex_consult", question=f"case-{name}")
        assert (result["ok"], result["summary"]) == (True, "Paid."), name
        until(lambda: not world.processes())


def test_floods_before_the_answer_leave_memory_bounded(world):
    step = json.dumps(
        {"type": "item.completed", "item": {"type": "reasoning", "text": "x " * 2000}}
    )
    floods = (
        f"yes '{step}' | head -n 30000; head -c 200000000 /dev/zero >&2\n"
        "printf '{'; head -c 200000000 /dev/zero; echo"
    )
    server = world.serve(codex_bin=world.fake_codex(f"{floods}; {ANSWER}; exit"))
    before = memory_mib(supervisor_of(server), "VmHWM")

    result = server.call("codex_consult", question="Hello?")

    assert result["summary"] == "Paid."
    assert memory_mib(supervisor_of(server), "VmHWM") - before < 100
    status = server.call("codex_job_status", job_id=result["meta"]["job_id"])
    assert status["events_seen"] == 30_002
    assert len(json.dumps(status)) < 3000


def test_a_crashed_job_actor_gives_an_error_with_the_answer_and_the_patch(
    in_process_server, monkeypatch
):
    monkeypatch.setattr(JobActor, "_conclude", lambda *_, **__: 1 / 0)

    result = in_process_server().call(
        "codex_delegate", task=script(EDIT, {"say": {"summary": "Added."}})
    )

    assert (result["error"]["code"], result["summary"]) == ("job_failed", "Added.")
    assert_has_the_edit(result, partial=False)


def test_activity_shows_commands_and_edits_without_secrets_or_scratch_paths(
    world, in_process_server, monkeypatch
):
    monkeypatch.setattr(delegate, "_RECOUNT_SECONDS", 0.05)
    world.commit({".gitignore": "*.log\n", "gone.txt": "x"})
    steps = script(
        {"patch": "*** Begin Patch\n*** Add File: b.txt\n+b\n*** End Patch"},
        {"sh": "echo 2 >> a.txt; rm gone.txt; touch c.txt build.log"},
        {"sh": "export DB_PASSWORD='hunter2-Xk29fj3'; echo \"$HOME\"; sleep 987"},
    )
    owner, other = in_process_server(), in_process_server()
    job_id = owner.call("codex_delegate_async", task=steps)["job_id"]

    def settled():
        activity = other.call("codex_job_status", job_id=job_id)["activity"]
        return activity["files_changed"] == 4 and "sleep" in str(activity["current"]) and activity

    assert until(settled) == {
        "phase": "working",
        "current": "export DB_PASSWORD='[redacted: secret value]'; echo \"$HOME\"; sleep 987",
        "recent": [
            f"edited {world.repo}/b.txt",
            "echo 2 >> a.txt; rm gone.txt; touch c.txt build.log (exit 0)",
        ],
        "files_changed": 4,
    }
    assert owner.call("codex_job_cancel", job_id=job_id)["activity"]["files_changed"] == 4
