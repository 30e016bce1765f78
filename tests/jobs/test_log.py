"""A job's steps and its edits so far, by tool and by command."""

import json
import shlex
import subprocess

import pytest

from cic.codex.scripted_model import script
from cic.jobs import progress
from cic.tools.log import PAGE_BYTES
from tests.support.turns import await_activity, result_of, steps_of
from tests.support.world import CIC, write

TOKEN = "ghp_" + "a1B2c3" * 6
ADD = "*** Begin Patch\n*** Add File: b.txt\n+b\n*** End Patch"
CLASH = "*** Begin Patch\n*** Update File: none.txt\n@@\n-a\n+b\n*** End Patch"


def test_every_step_is_shown_in_order_and_redacted_on_disk_too(world, in_process_server):
    refused = "touch /etc/not-allowed"
    task = script(
        {"sh": f"seq 5000; echo {TOKEN}; pwd; exit 3"},
        {"sh": refused},
        {"patch": ADD},
        {"patch": CLASH},
        {"say": {"summary": "All done."}},
    )
    server = in_process_server()
    meta = server.call("codex_delegate", task=task, verify="echo checked")["meta"]

    log = in_process_server().call("codex_job_log", job_id=meta["job_id"])

    assert [(s["number"], s["kind"], s["text"], s["exit_code"]) for s in log["steps"]] == [
        (1, "command", "seq 5000; echo [redacted: secret value]; pwd; exit 3", 3),
        (2, "command", refused, 1),
        (3, "edit", f"edited {world.repo}/b.txt", None),
        (4, "edit", "could not apply a patch", None),
        (5, "remark", "All done.", None),
        (6, "command", "echo checked", 0),
    ]
    first, second, _, failed, *_ = (step["output_tail"] for step in log["steps"])
    assert first.endswith(f"5000\n[redacted: secret value]\n{world.repo}\n")
    assert len(first) <= 1000
    version = tuple(map(int, server.call("codex_status")["codex_version"].split(".")[:2]))
    # From 0.182, Codex reports either, from one run to the next.
    is_withheld = version >= (0, 182) and second == "Command denied by sandbox"
    assert is_withheld or second.startswith("touch: cannot touch")
    assert "none.txt" in failed
    assert TOKEN not in (world.jobs / meta["job_id"] / "steps.jsonl").read_text()
    assert (log["files"], log["has_more"], log["next_after"]) == (["b.txt"], False, 6)
    opening = ["codex", "fork", "-C", str(world.repo), meta["session_id"]]
    assert shlex.split(log["open_command"]) == opening
    assert (
        server.call("codex_job_status", job_id=meta["job_id"])["open_command"]
        == log["open_command"]
    )


@pytest.fixture
def talkative(world):
    said = {"type": "item.completed", "item": {"type": "reasoning", "text": "word " * 600}}
    ending = """echo '{"type": "turn.completed"}'"""
    return world.fake_codex(f"yes '{json.dumps(said)}' | head -n 60; {ending}; exit")


def test_the_log_is_paged_and_the_command_prints_all_of_it(world, in_process_server, talkative):
    server = in_process_server(codex_bin=talkative)
    job_id = server.call("codex_consult", question="Hello?")["meta"]["job_id"]
    pages = [server.call("codex_job_log", job_id=job_id)]
    while pages[-1]["has_more"]:
        pages.append(server.call("codex_job_log", job_id=job_id, after=pages[-1]["next_after"]))

    assert [step["number"] for page in pages for step in page["steps"]] == [*range(1, 61)]
    assert max(len(json.dumps(page)) for page in pages) < PAGE_BYTES + 1000
    assert len(json.loads(world.cic("log", "--json", "--after", "5").stdout)["steps"]) == 55


def test_a_full_log_says_so_and_the_job_goes_on(in_process_server, talkative, monkeypatch):
    monkeypatch.setattr(progress, "MAX_LOG_BYTES", 10_000)
    server = in_process_server(codex_bin=talkative)
    job_id = server.call("codex_consult", question="Hello?")["meta"]["job_id"]

    assert [step["kind"] for step in steps_of(server, job_id)] == [*["remark"] * 5, "notice"]


def test_a_running_job_shows_its_edits_and_looking_changes_nothing(world, in_process_server):
    world.commit({"crlf": "a\r\n", "tests/one": "1\n", ".gitignore": "*.log\n"})
    write(world.repo, {"a.txt": "the user's\n"})
    server = in_process_server()
    first = server.call("codex_delegate", task=script({"sh": "rm -r tests"}))["meta"]["job_id"]
    task = script({"sh": r"printf 'b\r\n' >> crlf; echo n > new; touch x.log"}, {"sh": "sleep 987"})
    job_id = server.call("codex_delegate_async", task=task, follow_up=first)["job_id"]
    await_activity(other := in_process_server(), job_id, current="sleep 987")

    log = other.call("codex_job_log", job_id=job_id)
    live, stat, printed = world.cic("diff"), world.cic("diff", job_id, "--stat"), world.cic("log")
    server.call("codex_job_cancel", job_id=job_id)

    assert (log["files"], log["current"]) == (["crlf", "new", "tests/one"], "working: sleep 987")
    assert log["open_command"] is None
    assert stat.stdout.split() == b"crlf +1 -0 new +1 -0 tests/one +0 -1 3 files +2 -1".split()
    assert b"touch x.log  (exit 0)\nFiles changed:\n  crlf\n" in printed.stdout
    patch = (world.jobs / job_id / "changes.patch").read_bytes()
    assert live.stdout == patch == world.cic("diff", job_id).stdout


def test_diff_hides_secrets_and_what_verify_wrote(world, in_process_server):
    server, task = in_process_server(), script({"sh": f"echo 'key = {TOKEN}' > new"})
    job_id = server.call("codex_delegate_async", task=task, verify="touch junk; sleep 987")[
        "job_id"
    ]
    await_activity(server, job_id, phase="verifying")

    shown = world.cic("diff").stdout

    assert b"+key = [redacted" in shown
    assert b"junk" not in shown
    assert world.run("git", "apply", stdin=shown, check=False).returncode


def test_watch_streams_into_a_pipe_and_steer_finds_the_running_job(world):
    task = script({"sh": "echo early"}, {"sleep": 60})
    job_id = world.cic("delegate", task, "--background").stdout.decode()[:8]
    with subprocess.Popen([CIC, "watch", job_id], env=world.env, stdout=subprocess.PIPE) as watch:
        assert watch.stdout.readline().endswith(b"$ echo early  (exit 0)\n")

        steered = world.cic("steer", "-", stdin=script({"sh": "echo two > a.txt"}).encode())

        rest = watch.stdout.read()
    assert (steered.returncode, watch.returncode) == (0, 0)
    assert steered.stdout.startswith(f"Correction accepted for job {job_id}.".encode())
    assert rest.index(b"correction: ") < rest.index(b"$ echo two") < rest.index(b"+two")
    assert b"Open its thread in Codex: codex fork -C " in rest


def test_commands_without_a_job_say_what_is_missing(world, in_process_server):
    assert world.cic("log").stderr.startswith(b"job_not_found: There is no job here.")
    server = in_process_server()
    jobs = [server.call("codex_consult_async", question=script({"sleep": 60})) for _ in range(2)]
    job_id = jobs[0]["job_id"]

    assert b"2 jobs are running here" in world.cic("steer", "Stop.").stderr
    assert b"There is no delegate here" in world.cic("diff").stderr
    assert world.cic("diff", job_id).stderr.startswith(b"no_patch")
    for words in ([job_id], ["use", "two", "spaces"]):
        assert b"one quoted argument" in world.cic("steer", *words).stderr
    assert world.cic("steer", job_id.upper(), script({"say": "Yes."})).returncode == 0
    assert result_of(server, job_id)["summary"] == "Yes."


def test_a_jobs_start_phases_and_end_are_logged(world):
    done = world.cic("delegate", "Do it.", "--verify", "true", log_level="info")

    lines = [
        line.split(" job ")[1][32:] for line in done.stderr.decode().splitlines() if " job " in line
    ]
    assert lines[0] == f" started: codex_delegate in {world.repo}"
    assert lines[1:-1] == [": queued", ": starting", ": working", ": saving", ": verifying"]
    assert lines[-1].endswith(" ms: done")
