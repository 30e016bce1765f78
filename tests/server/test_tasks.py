"""The wire shapes are those of the MCP tasks extension, revision 2026-07-28."""

import os
import signal
import sys
from datetime import datetime

import pytest

from cic.codex.scripted_model import script
from tests.support.driver import LEGACY, MODERN, TASKS
from tests.support.world import until

INVALID_PARAMS, INTERNAL_ERROR, MISSING_CAPABILITY = -32602, -32603, -32021
METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
WITH_TASKS = {"era": MODERN, "tasks": True}


def checked(task, result_type):
    assert task["resultType"] == result_type
    assert datetime.fromisoformat(task["createdAt"]) <= datetime.fromisoformat(
        task["lastUpdatedAt"]
    )
    assert (task["ttlMs"] is None) or task["ttlMs"] >= 86_400_000
    assert task["pollIntervalMs"] > 0
    assert ("result" in task) == (task["status"] == "completed")
    return task


def start(server, *steps):
    reply = server.call_raw("codex_delegate_async", {"task": script(*steps)})
    task = checked(reply["result"], "task")
    assert task["status"] == "working"
    return task["taskId"]


def get(server, task_id):
    return checked(server.request("tasks/get", {"taskId": task_id})["result"], "complete")


def ended(server, task_id):
    return until(lambda: (task := get(server, task_id))["status"] != "working" and task)


def acknowledged(server, method, task_id):
    result = server.request(method, {"taskId": task_id, "inputResponses": {}})["result"]
    return result["resultType"] == "complete" and set(result) <= {"resultType", "_meta"}


def start_unending(server):
    task_id = start(server, {"sh": "echo early > b.txt"}, {"sh": "sleep 600"})
    until(lambda: "sleep 600" in get(server, task_id)["statusMessage"])
    return task_id


def test_a_task_completes_with_the_jobs_result_on_any_server(world):
    server, other = world.serve(client=WITH_TASKS), world.serve(client=WITH_TASKS)
    assert server.greeting["capabilities"]["extensions"] == {TASKS: {}}
    task_id = start(server, {"sh": "echo two >> a.txt"})

    task = ended(other, task_id)
    envelope = task["result"]["structuredContent"]
    assert (task["status"], task["result"]["isError"]) == ("completed", False)
    assert task["ttlMs"] > 86_400_000
    assert envelope == server.call("codex_job_result", job_id=task_id)
    assert envelope["patch"]["diff_is_exact"]

    assert acknowledged(server, "tasks/cancel", task_id)
    assert get(server, task_id) == task

    for canceller in (server, other):
        task_id = start_unending(server)
        assert acknowledged(canceller, "tasks/update", task_id)
        assert get(canceller, task_id)["status"] == "working"
        assert acknowledged(canceller, "tasks/cancel", task_id)
        assert acknowledged(canceller, "tasks/cancel", task_id)

        task = ended(server, task_id)
        assert task["status"] == get(other, task_id)["status"] == "cancelled"
        assert "codex_job_result" in task["statusMessage"]
        assert other.call("codex_job_result", job_id=task_id)["patch"]["files"] == ["b.txt"]


def test_other_endings(world):
    server = world.serve(client=WITH_TASKS)

    refused = server.call_raw("codex_delegate_async", {"task": " "})["result"]
    assert (refused["resultType"], refused["isError"]) == ("complete", True)
    assert server.call_raw("codex_dry_run", {})["result"]["resultType"] == "complete"

    task = ended(server, start(server, {"http": 401}))
    assert (task["status"], task["result"]["isError"]) == ("completed", True)
    assert task["result"]["structuredContent"]["error"]["code"] == "codex_auth_required"

    task_id = start(server, {"sleep": 600})
    assert server.call("codex_job_cancel", job_id=task_id)["status"] == "cancelled"
    assert get(server, task_id)["status"] == "cancelled"

    assert not server.call("codex_job_consume_result", job_id=task_id)["ok"]
    for method in METHODS:
        for params in ({"taskId": task_id}, {"taskId": "../x"}, {"taskId": " "}, {}):
            assert server.request(method, params)["error"]["code"] == INVALID_PARAMS


def test_a_diff_that_the_host_will_escape_cannot_be_applied(world):
    server = world.serve(client=WITH_TASKS)
    task_id = start(server, {"sh": "echo '<a & b>' > b.txt"})

    envelope = ended(server, task_id)["result"]["structuredContent"]

    assert not envelope["patch"]["diff_is_exact"]
    assert world.run("git", "apply", stdin=envelope["diff"].encode(), check=False).returncode
    assert server.call("codex_job_result", job_id=task_id)["patch"]["diff_is_exact"]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the supervisor in /proc")
def test_a_crashed_or_damaged_job_ends_its_task_with_an_error(world):
    server = world.serve(client=WITH_TASKS)
    task_id = start_unending(server)
    for pid, command in world.processes().items():
        if command.endswith("cic serve "):
            os.kill(pid, signal.SIGKILL)
    successor = world.serve(client=WITH_TASKS)

    envelope = ended(successor, task_id)["result"]["structuredContent"]
    assert (envelope["error"]["code"], envelope["patch"]["partial"]) == ("job_failed", True)

    (world.jobs / task_id / "record.json").write_text("{")
    envelope = get(successor, task_id)["result"]["structuredContent"]
    assert envelope["error"]["code"] == "job_damaged"


def test_a_broken_setting_is_not_reported_as_an_unknown_task(world):
    server = world.serve(client=WITH_TASKS, job_ttl="long")

    error = server.request("tasks/get", {"taskId": "0" * 32})["error"]

    assert error["code"] == INTERNAL_ERROR
    assert "JOB_TTL" in error["message"]


@pytest.mark.parametrize("client", [{"era": MODERN}, {"era": LEGACY, "tasks": True}])
def test_a_client_without_tasks_gets_a_job_id_and_waits_in_one_call(world, client):
    server = world.serve(client=client)

    job_id = server.call("codex_consult_async", question="Hello?")["job_id"]

    for method in METHODS:
        error = server.request(method, {"taskId": job_id})["error"]
        assert error["code"] == MISSING_CAPABILITY
        assert error["data"] == {"requiredCapabilities": {"extensions": {TASKS: {}}}}
    assert server.call("codex_job_result", job_id=job_id, wait_seconds=60)["summary"] == "done"
