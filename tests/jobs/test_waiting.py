"""Calls that outlast their wait, outages and usage limits, through the real codex."""

import os
import signal
import time

import pytest

from cic import config
from cic.actors import rate_limit
from cic.codex import scripted_model as scripted
from cic.codex.scripted_model import script
from cic.jobs import context
from tests.support.driver import MODERN
from tests.support.faults import EDIT, assert_has_the_edit, linux_only, supervisor_of
from tests.support.turns import (
    LIMIT,
    OUTAGE,
    await_activity,
    prompts,
    recover_after,
    result_of,
    steps_of,
    throttle,
)
from tests.support.world import until

SLOW = script({"sleep": 12, "say": "Late."})


def laptop(server):
    """Seconds added to the list pass on the wall clock alone, as under a closed lid."""
    slept = []
    server.services.store.now = lambda: time.time() + sum(slept)
    return slept


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(context, "RETRY_SECONDS", (0.1,))
    monkeypatch.setattr(rate_limit, "_WAKE_SECONDS", 0.05)
    monkeypatch.setattr(rate_limit, "_JITTER_SECONDS", 0)
    monkeypatch.setattr(scripted, "_next_step", recover_after())


def test_a_call_with_no_timeout_returns_and_the_cli_waits_on(world):
    plain = world.serve(timeout_seconds=10)
    with_tasks = world.serve(
        timeout_seconds=10, client={"era": MODERN, "tasks": True, "roots": None}
    )
    call = {"name": "codex_consult", "arguments": {"question": SLOW}}
    requests = [(server, server.begin("tools/call", call)) for server in (plain, with_tasks)]

    waited = world.cic("consult", SLOW, timeout_seconds=10)
    running, task = [server.reply_to(request)["result"] for server, request in requests]

    assert (waited.returncode, waited.stdout.splitlines()[2]) == (0, b"Late.")
    assert running["structuredContent"]["error"]["code"] == "job_running"
    assert task["resultType"] == "task"
    for job_id in (running["structuredContent"]["meta"]["job_id"], task["taskId"]):
        assert result_of(plain, job_id)["summary"] == "Late."


def test_a_clamped_deadline_is_reported(world, in_process_server):
    result = in_process_server().call("codex_review_changes", timeout_seconds=3600)
    started = world.cic("review", "--background", "--timeout", "9000")

    assert "the deadline is 600 s" in result["meta"]["compat_warnings"][0]
    assert b"the deadline is 1800 s. Raise JOB_MAX_SECONDS." in started.stderr
    assert (
        in_process_server().call("codex_review_changes", timeout_seconds=60)["meta"][
            "compat_warnings"
        ]
        == []
    )


def test_a_background_job_rides_out_an_outage_and_a_foreground_one_reports_it(
    in_process_server, model, monkeypatch
):
    monkeypatch.setattr(context, "RETRY_SECONDS", (0.1,))
    monkeypatch.setattr(scripted, "_next_step", recover_after(3))
    server, task = in_process_server(), "The task. " + script(EDIT, OUTAGE)
    assert server.call("codex_delegate", task=task)["error"]["code"] == "codex_unavailable"

    job_id = server.call("codex_delegate_async", task=task)["job_id"]
    result = result_of(server, job_id)

    assert (result["ok"], result["meta"]["command_exit_code"]) == (True, 0)
    assert_has_the_edit(result, partial=False)
    assert ["The task." in text for text in prompts(model.requests[-1])] == [True, *[False] * 3]
    assert sum("Waiting for the provider" in s["text"] for s in steps_of(server, job_id)) == 3


def test_an_outage_that_outlasts_the_deadline_is_named(in_process_server):
    server = in_process_server()
    job = server.call("codex_delegate_async", task=script(EDIT, OUTAGE), timeout_seconds=10)

    result = result_of(server, job["job_id"])

    assert result["error"]["code"] in ("codex_unavailable", "job_timeout")
    assert result["meta"]["elapsed_ms"] > 2000
    assert_has_the_edit(result, partial=True)


@linux_only
@pytest.mark.usefixtures("quick")
def test_a_job_waits_for_quota_by_the_wall_clock_holding_nothing(
    world, in_process_server, monkeypatch
):
    monkeypatch.setitem(config.BOUNDS, "timeout_seconds", (1, 600))
    server = in_process_server(max_parallel=1)
    slept = laptop(server)
    task = script(EDIT, throttle(7200) | {"then": {"say": {"summary": "Resumed."}}})
    job = server.call("codex_delegate_async", task=task, wait_for_quota=True, timeout_seconds=15)
    job_id = job["job_id"]
    await_activity(server, job_id, phase="waiting", current="for quota, until 2")

    assert "+kept\n" in (world.jobs / job_id / "changes.patch").read_text()
    assert not [line for line in world.processes().values() if " exec " in line]
    assert server.call("codex_consult", question="Is the one slot free?")["ok"]
    assert server.call("codex_job_status", job_id=job_id, wait_seconds=15)["status"] == "running"
    slept.append(7200)

    result = result_of(server, job_id)
    assert result["summary"] == "Resumed."
    assert_has_the_edit(result, partial=False)


@pytest.mark.usefixtures("quick")
def test_a_waiting_job_takes_a_correction_and_its_later_edits_replace_the_stored_ones(
    in_process_server,
):
    server = in_process_server()
    slept, task = laptop(server), script(EDIT, throttle(7200))
    job_id = server.call("codex_delegate_async", task=task, wait_for_quota=True)["job_id"]
    await_activity(server, job_id, phase="waiting")
    server.call("codex_job_steer", job_id=job_id, message=script({"sh": "mv new.txt other.txt"}))

    slept.append(7200)

    assert result_of(server, job_id)["patch"]["files"] == ["other.txt"]


@pytest.mark.usefixtures("quick")
def test_a_newer_reading_with_quota_ends_the_wait(in_process_server):
    server, used_up = in_process_server(), {"headers": {"x-codex-primary-used-percent": "100"}}
    job = server.call("codex_consult_async", question=script(LIMIT | used_up), wait_for_quota=True)
    await_activity(server, job["job_id"], phase="waiting")

    assert in_process_server().call("codex_consult", question="Hello?")["ok"]

    assert result_of(server, job["job_id"])["ok"]


def test_nothing_waits_for_an_empty_balance_or_a_login(in_process_server):
    server = in_process_server()
    broke = {"http": 402, "body": {"error": {"type": "insufficient_quota"}}}
    for step, code in ((broke, "codex_quota_exceeded"), ({"http": 401}, "codex_auth_required")):
        job = server.call("codex_consult_async", question=script(step), wait_for_quota=True)
        assert result_of(server, job["job_id"])["error"]["code"] == code


@linux_only
@pytest.mark.parametrize("ending", ["job_cancelled", "job_failed"])
def test_a_waiting_job_that_is_cancelled_or_killed_keeps_its_patch(
    world, in_process_server, ending
):
    owner, other = world.serve(), in_process_server()
    job = owner.call("codex_delegate_async", task=script(EDIT, LIMIT), wait_for_quota=True)
    await_activity(other, job["job_id"], phase="waiting")
    other.call("codex_job_steer", job_id=job["job_id"], message="Too late.")

    if ending == "job_cancelled":
        other.call("codex_job_cancel", job_id=job["job_id"])
    else:
        os.kill(supervisor_of(owner), signal.SIGKILL)

    result = result_of(other, job["job_id"])
    assert result["error"]["code"] == ending
    assert result["notes"] == ["This correction did not reach Codex: Too late."]
    assert_has_the_edit(result, partial=True)
    until(lambda: not list(world.trees.glob("*/owner")))
