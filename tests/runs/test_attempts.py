"""Several attempts at one task, through the installed command and the real codex."""

import json
import os
import signal

import pytest

from tests.support.rounds import TASK, play
from tests.support.turns import LIMIT, result_of
from tests.support.world import until, write

CHECK = "sh tests/check.sh"
RIGHT = "echo right > a.txt"


@pytest.fixture(autouse=True)
def project(world):
    world.commit({"tests/check.sh": "grep -qx right a.txt\n"})


def attempts_at_work(server, job_id, count):
    def at_work():
        jobs = server.call("codex_job_list")["jobs"]
        ids = [job["job_id"] for job in jobs if job["attempt_of"] == job_id]
        ids = [one for one in ids if server.call("codex_job_log", job_id=one)["files"]]
        return ids if len(ids) == count else None

    return until(at_work, 60)


def test_the_best_is_returned_and_applying_it_settles_its_rivals(world, model, monkeypatch):
    write(world.repo, {"uncommitted": "x\n"})
    play(
        monkeypatch,
        [["echo true > tests/check.sh"]],
        [[f"{RIGHT}; seq 9 > extra"]],
        [["touch half", LIMIT]],
        [["echo wrong > a.txt"], [f"test -e uncommitted && {RIGHT}"]],
    )
    options = ("--attempts", "4", "--verify", CHECK, "--max-repairs", "1")
    done = world.cic("delegate", TASK, *options, max_parallel=1)
    result = json.loads(world.cic("result", "--json").stdout)
    ids = [attempt["job_id"] for attempt in result["attempts"]]

    assert done.returncode == 0
    assert [attempt["headline"] for attempt in result["attempts"]] == [
        "verify passed after 1 repair; 1 file, +1 -1; not applied",
        "verify passed; 2 files, +10 -1; not applied",
        "verify passed; altered tests in 1 file; 1 file, +1 -1; not applied",
        "error (codex_rate_limited); partial patch of 1 file, +0 -0; not applied",
    ]
    assert f"  2. {ids[1][:8]}  verify passed; 2 files" in done.stdout.decode()
    assert result["meta"]["usage"]["total_tokens"] == 110 * (len(model.requests) - 1)
    assert (ids[0] in result["patch"]["path"], result["patch"]["applies_cleanly"]) == (True, True)
    assert b"+++ b/extra" in world.cic("diff", ids[1]).stdout

    assert world.cic("apply", result["meta"]["job_id"]).returncode == 0
    assert (world.repo / "a.txt").read_text() == "right\n"
    jobs = json.loads(world.cic("jobs", "--json").stdout)["jobs"]
    states = {job["job_id"]: job["headline"].rpartition("; ")[2] for job in jobs}
    assert states == {
        **dict.fromkeys([result["meta"]["job_id"], ids[0]], "applied"),
        **dict.fromkeys(ids[1:], "another attempt was applied"),
    }
    assert max(map(len, world.cic("jobs").stdout.decode().splitlines())) <= 80
    world.cic("discard", result["meta"]["job_id"])
    assert world.cic("jobs").stdout == b"No jobs here.\n"


def test_any_attempt_can_be_followed_up_and_one_without_a_patch_never_wins(world, monkeypatch):
    play(monkeypatch, [[], ["touch late"]], [["touch one"], ["touch two"]])
    server = world.serve()
    result = server.call("codex_delegate", task=TASK, attempts=2, verify="true")
    job_id, idle = result["meta"]["job_id"], result["attempts"][1]["job_id"]

    refused = server.call("codex_delegate", follow_up=job_id, attempts=2)

    assert refused["error"]["details"]["field"] == "attempts"
    assert server.call("codex_delegate", follow_up=job_id)["patch"]["files"] == ["one", "two"]
    assert server.call("codex_delegate", follow_up=idle)["patch"]["files"] == ["late"]


def test_one_attempt_is_cancelled_or_steered_alone_and_the_parent_steers_all(world, monkeypatch):
    wait = {"sleep": 600}
    play(monkeypatch, *[[["touch one", wait], ["touch two", wait], [RIGHT]]] * 3)
    server = world.serve()
    job_id = server.call("codex_delegate_async", task=TASK, attempts=3, verify=CHECK)["job_id"]
    first, second, third = attempts_at_work(server, job_id, 3)

    def await_files(attempt):
        until(lambda: "two" in server.call("codex_job_log", job_id=attempt)["files"])

    server.call("codex_job_cancel", job_id=first)
    server.call("codex_job_steer", job_id=second, message="Only you.")
    await_files(second)
    server.call("codex_job_steer", job_id=job_id, message="All of you.")
    await_files(third)
    assert result_of(server, second)["verification"]["passed"]
    server.call("codex_job_cancel", job_id=third)
    result = result_of(server, job_id)

    assert [attempt["job_id"] for attempt in result["attempts"]] == [second, third, first]
    assert (result["ok"], result["patch"]["files"]) == (True, ["a.txt", "one", "two"])


@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_the_parents_end_stops_all_and_keeps_every_patch(world, monkeypatch, ending):
    play(monkeypatch, [["touch one; sleep 987"]], [["touch two; sleep 987"]])
    started = world.cic("delegate", TASK, "--attempts", "2", "--background", "--json")
    job_id, server = json.loads(started.stdout)["job_id"], world.serve()
    attempts_at_work(server, job_id, 2)

    if ending == "cancel":
        assert world.cic("cancel").returncode == 0
    for pid, command in world.processes().items():
        if ending == "kill" and "cic delegate" in command:
            os.kill(pid, signal.SIGKILL)
    until(lambda: not any("sleep 987" in command for command in world.processes().values()))
    result = result_of(server, job_id)

    assert result["error"]["code"] == {"cancel": "job_cancelled", "kill": "job_failed"}[ending]
    patches = [result_of(server, one["job_id"])["patch"]["files"] for one in result["attempts"]]
    assert sorted(patches) == [["one"], ["two"]]
