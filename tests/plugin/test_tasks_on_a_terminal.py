"""Interactive Claude Code, where an _async call becomes an MCP task."""

import html
import json
import re
import uuid

import pytest

from cic.codex.scripted_model import script
from tests.support.claude import PREFIX
from tests.support.turns import Gate
from tests.support.world import until


@pytest.fixture
def session(plugin_dir):
    return (*plugin_dir, "--allowedTools", f"{PREFIX}*", "TaskStop")


def delegate(claude, *commands, **more):
    """The job's id, and the host's own id for the task."""
    task = script(*({"sh": command} | more for command in commands))
    text = claude.use("codex_delegate_async", task=task).text
    return re.search(r"server-side task (\w+)\b.*background as task (\w+)", text).groups()


def delivered(turn):
    return html.unescape(re.search(r"<result>(.*)</result>", turn.text, re.DOTALL)[1])


def test_the_result_wakes_claude_and_either_kind_of_cancel_stops_the_job(world, claude, session):
    claude.start(*session, "--", "Delegate.", interactive=True)
    claude.await_server()
    job_id, _ = delegate(claude, "sleep 1; echo '<a & b>' > b.txt")
    claude.end_turn()

    # The very next thing that the model is sent.
    envelope = json.loads(delivered(claude.next_turn()))
    assert envelope["meta"]["job_id"] == job_id
    world.run("sh", "-c", envelope["patch"]["apply_command"])
    assert (world.repo / "b.txt").read_text() == "<a & b>\n"

    job_id, task_id = delegate(claude, "sleep 600")
    claude.use("TaskStop", task_id=task_id)
    assert claude.call("codex_job_status", job_id=job_id, wait_seconds=30)["status"] == "cancelled"

    job_id, _ = delegate(claude, "echo early > c.txt; echo $((6 * 111))-marks", "sleep 600")
    until(lambda: world.model.was_sent("666-marks"))
    claude.end_turn()
    world.cic("cancel", job_id)
    turn = claude.next_turn()
    assert job_id in turn.text
    assert "codex_job_result" in delivered(turn)


def test_the_result_arrives_after_quitting_and_resuming(claude, session, monkeypatch):
    session_id, gate = str(uuid.uuid4()), Gate(monkeypatch)
    claude.start(*session, "--session-id", session_id, "--", "Delegate.", interactive=True)
    claude.await_server()
    job_id, _ = delegate(claude, "echo two > b.txt", gate=True)
    claude.end_turn("Started.")
    claude.await_screen("Started.")
    claude.type("/exit")
    claude.await_screen("Stay")
    claude.confirm()
    claude.finish()

    gate.open()
    claude.start(*session, "--resume", session_id, interactive=True)

    envelope = json.loads(delivered(claude.next_turn()))
    assert (envelope["meta"]["job_id"], envelope["patch"]["files"]) == (job_id, ["b.txt"])


def test_a_call_that_outlasts_its_wait_becomes_a_task_that_claude_can_steer(claude, session):
    claude.env["CODEX_IN_CLAUDE_TIMEOUT_SECONDS"] = "10"
    claude.start(*session, "--", "Delegate.", interactive=True)
    claude.await_server()
    text = claude.use("codex_delegate", task=script({"sh": "touch one"}, {"sleep": 600})).text
    job_id = re.search(r"server-side task (\w+)", text)[1]

    assert claude.call("codex_job_log", job_id=job_id)["files"] == ["one"]
    assert claude.call(
        "codex_job_steer", job_id=job_id, message=script({"sh": "sleep 2; touch two"})
    )["ok"]
    claude.end_turn()

    assert json.loads(delivered(claude.next_turn()))["patch"]["files"] == ["one", "two"]
