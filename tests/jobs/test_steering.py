"""Corrections, through the real codex."""

import time

import pytest

from cic.codex import run
from cic.codex.scripted_model import script
from tests.support.faults import linux_only
from tests.support.turns import await_activity, outputs, prompts, result_of, steps_of
from tests.support.world import until, write

FIX = "Use two. " + script({"sh": "echo two > b.txt"}, {"say": {"summary": "Corrected."}})


def steer(server, job_id, message=FIX):
    reply = server.call("codex_job_steer", job_id=job_id, message=message)
    assert reply["ok"], reply
    return reply


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(run, "COMMAND_WAIT_SECONDS", 0.2)


@linux_only
@pytest.mark.usefixtures("impatient")
def test_a_correction_from_another_server_cuts_a_long_command_and_keeps_the_work(
    world, in_process_server, model
):
    owner, other = in_process_server(), in_process_server()
    task = "The task. " + script(
        {"sh": "echo one > first.txt; echo $((6 * 7))"}, {"sh": "sleep 987"}
    )
    job_id = owner.call("codex_delegate_async", task=task)["job_id"]
    await_activity(other, job_id, current="sleep 987")

    assert steer(other, job_id[:8])["status"] == "running"
    result = result_of(other, job_id)

    assert (result["summary"], result["notes"]) == ("Corrected.", [])
    assert (result["patch"]["files"], result["patch"]["partial"]) == (["b.txt", "first.txt"], False)
    assert result["meta"]["usage"]["total_tokens"] == 110 * len(model.requests)
    assert [job["job_id"] for job in other.call("codex_job_list")["jobs"]] == [job_id]
    told = prompts(model.requests[-1])
    assert sum("The task." in text for text in told) == 1
    assert "cut short, and its output is lost:\nsleep 987" in told[-1]
    assert "42" in outputs(model.requests[-1])
    assert [(step["kind"], step["exit_code"]) for step in steps_of(other, job_id)] == [
        *(("command", 0), ("correction", None), ("command", None), ("command", 0), ("remark", None))
    ]
    until(lambda: not world.processes())


def test_a_short_command_finishes_first_and_its_output_is_kept(in_process_server, model):
    server = in_process_server()
    question = script({"sh": "sleep 2; echo done-$((6 * 7))"}, {"sleep": 60})
    job_id = server.call("codex_consult_async", question=question)["job_id"]
    await_activity(server, job_id, current="sleep 2")

    steer(server, job_id, script({"say": "Corrected."}))

    assert result_of(server, job_id)["summary"] == "Corrected."
    assert "done-42" in outputs(model.requests[-1])
    assert "cut short" not in prompts(model.requests[-1])[-1]


@pytest.mark.parametrize("phase", ["queued", "starting", "working"])
@pytest.mark.parametrize("delay", [0, 0.15])
def test_a_correction_in_the_first_moments_loses_neither_it_nor_the_task(
    in_process_server, model, phase, delay
):
    server = in_process_server()
    task = "The task. " + script({"sleep": 60})
    job_id = server.call("codex_delegate_async", task=task)["job_id"]
    phases = ["queued", "starting", "working"]
    later = phases[phases.index(phase) :]
    until(lambda: server.call("codex_job_status", job_id=job_id)["activity"]["phase"] in later)
    time.sleep(delay)

    steer(server, job_id)

    assert result_of(server, job_id)["patch"]["files"] == ["b.txt"]
    told = "".join(prompts(model.requests[-1]))
    assert (told.count("The task."), told.count("Use two.")) == (1, 1)


def test_a_correction_during_verify_undoes_what_it_wrote_and_verifies_again(
    world, in_process_server
):
    world.commit({"kept": "kept\n", "gone": "gone\n"})
    server = in_process_server()
    verify = "cat b.txt || { echo x | tee -a a.txt junk new; rm kept; touch gone; sleep 987; }"
    task = script({"sh": "echo 1 > new; rm gone"})
    job_id = server.call("codex_delegate_async", task=task, verify=verify)["job_id"]
    until(lambda: list(world.trees.glob("*/tree/junk")) and list(world.trees.glob("*/tree/gone")))

    steer(server, job_id)
    result = result_of(server, job_id)

    assert result["patch"]["files"] == ["b.txt", "gone", "new"]
    assert "+x" not in result["diff"]
    assert result["verification"]["exit_code"] == 0
    assert result["verification"]["output_tail"].endswith("two\n")


@pytest.mark.usefixtures("impatient")
def test_every_pass_of_a_review_gets_the_correction(world, in_process_server):
    body = "".join(f"line {number} of some ordinary source\n" for number in range(110))
    steps = {"a.py": {"sh": "sleep 987"}, "b.py": {"say": {"summary": "Early."}}}
    write(world.repo, {name: f"# {script(step)}\n{body}" for name, step in steps.items()})
    server = in_process_server(max_input_bytes=8000)
    job_id = server.call("codex_review_changes_async", max_passes=2)["job_id"]
    until((world.jobs / job_id / "answers").exists)

    steer(server, job_id, script({"say": {"summary": "Corrected."}}))

    result = result_of(server, job_id)
    assert (result["summary"], result["verdict"], result["notes"]) == ("Corrected.", "pass", [])


def test_a_correction_that_never_arrived_is_named_and_a_follow_up_delivers_it(in_process_server):
    server = in_process_server()
    job_id = server.call("codex_delegate_async", task=script({"sh": "sleep 987"}))["job_id"]
    await_activity(server, job_id, current="sleep 987")
    steer(server, job_id)
    server.call("codex_job_cancel", job_id=job_id)

    stopped = result_of(server, job_id)
    late = server.call("codex_job_steer", job_id=job_id, message="More.")
    resumed = server.call("codex_delegate", follow_up=job_id)

    assert stopped["notes"][0].startswith("This correction did not reach Codex: Use two.")
    assert late["error"]["code"] == "invalid_arguments"
    assert f'follow_up="{job_id}"' in late["error"]["message"]
    assert (resumed["patch"]["files"], resumed["notes"]) == (["b.txt"], [])


def test_a_correction_is_either_refused_or_delivered_however_late_it_comes(
    in_process_server, model
):
    server = in_process_server()
    job_id = server.call("codex_consult_async", question="Hello?")["job_id"]
    until(lambda: model.requests)
    accepted = []
    for number in range(4):
        if server.call("codex_job_steer", job_id=job_id, message=f"late-{number}")["ok"]:
            accepted.append(f"late-{number}")
        sent = len(model.requests)
        until(lambda n=sent: len(model.requests) > n or result_of(server, job_id))

    assert result_of(server, job_id)["notes"] == []
    told = "".join(prompts(model.requests[-1]))
    assert [told.count(text) for text in accepted] == [1] * len(accepted)


def test_bad_messages_are_refused(in_process_server):
    server = in_process_server(max_input_bytes=1000)
    job_id = server.call("codex_consult_async", question=script({"sleep": 60}))["job_id"]

    replies = [server.call("codex_job_steer", job_id=job_id, message=m) for m in (" ", "x" * 1001)]

    assert [reply["error"]["code"] for reply in replies] == ["invalid_arguments", "input_too_large"]
