"""Whole reviews with the real codex. Each pass finds its script in the diff that it is shown."""

import json
import os

import pytest
import trio

from cic.actors.job import JobActor
from cic.codex.scripted_model import script
from cic.contract.budget import SUMMARY_LIMIT
from tests.support.reviews import PNG, Planned, answering, finding, source
from tests.support.turns import Gate, result_of
from tests.support.world import until, write

CAP = 8000


def review(supervisor, answer, **arguments):
    steps = script({"say": answer})
    return supervisor.call("codex_review_changes", extra_context=steps, **arguments)


def one_pass_each(world, *steps):
    """Files a.py, b.py and so on, each of which fills a pass at CAP."""
    files = zip("abcdef", steps, strict=False)
    write(world.repo, {f"{name}.py": f"# {script(step)}\n{source(110)}" for name, step in files})


def omitted(result):
    return {entry["path"]: entry["reason"] for entry in result["coverage"]["omitted"]}


def test_a_pass_is_given_what_the_dry_run_describes(world, in_process_server, model):
    write(world.repo, {"new.py": "print(1)\n", "logo.png": PNG, "uv.lock": source(400)})
    supervisor = in_process_server(max_input_bytes=CAP)
    dry = supervisor.call("codex_dry_run")
    assert not model.requests
    result = supervisor.call("codex_review_changes")

    assert (result["verdict"], result["coverage"]) == ("pass", dry["coverage"])
    assert omitted(result) == {"logo.png": "binary", "uv.lock": "generated"}
    assert result["untracked_included"] == dry["untracked_included"]
    assert result["meta"]["context_summary"] == dry["context_summary"]
    [prompt] = Planned(world, cap=CAP).prompts
    assert model.was_sent(prompt)
    assert dry["prompt_bytes"] == len(prompt.encode())


def test_with_nothing_to_show_there_is_no_pass_and_no_model_call(world, in_process_server, model):
    supervisor = in_process_server()
    clean = supervisor.call("codex_review_changes")
    write(world.repo, {"logo.png": PNG})
    binary = supervisor.call("codex_review_changes")

    assert (clean["verdict"], binary["verdict"], model.requests) == ("unknown", "unknown", [])
    assert clean["summary"].startswith("Nothing to review")
    assert binary["summary"].startswith("No change could be shown")


def test_unseen_source_turns_a_pass_into_unknown_and_the_findings_stay(
    world, in_process_server, model
):
    findings = [finding(file="a.py", line=2), finding(file="made_up.py", line=1, severity="low")]
    one_pass_each(world, {"say": {"findings": findings}}, {})
    result = in_process_server(max_input_bytes=CAP).call("codex_review_changes")

    assert (result["verdict"], omitted(result)) == ("unknown", {"b.py": "over_budget"})
    assert [one["location"] for one in result["findings"]] == ["in_diff", "not_found"]
    assert (len(model.requests), result["coverage"]["passes_needed"]) == (1, 2)
    assert result["meta"]["truncated"]


def test_a_pass_must_agree_with_the_rest_of_the_answer(world, in_process_server):
    write(world.repo, {"new.py": "print(1)\n"})
    supervisor = in_process_server()
    grave = review(supervisor, {"findings": [finding(severity="high")]})
    garbled = review(supervisor, {"findings": [finding(), {"title": "No severity"}]})
    prose = review(supervisor, "It passes.")

    assert grave["verdict"] == "concerns"
    assert (garbled["verdict"], len(garbled["findings"])) == ("unknown", 1)
    assert "No severity" in garbled["notes"][-1]
    assert (prose["verdict"], prose["summary"]) == ("unknown", "It passes.")


@pytest.mark.parametrize(("text", "code"), [(" ", "invalid_json"), ("[1]", "schema_violation")])
def test_no_usable_answer_is_an_error(world, in_process_server, text, code):
    write(world.repo, {"new.py": "print(1)\n"})

    assert review(in_process_server(), text)["error"]["code"] == code


def test_passes_are_merged(world, in_process_server):
    shared = {"file": "a.py", "line": 3}
    first = [finding(**shared, severity="low"), finding(severity="nit", evidence="here")]
    second = [finding(**shared, severity="high"), finding(severity="nit", evidence="there")]
    one_pass_each(
        world,
        {"say": {"summary": "One.", "findings": first, "questions": ["Why?"], "confidence": "low"}},
        {"say": {"summary": "Two.", "findings": second, "questions": ["Why?"], "verdict": "fail"}},
    )
    result = in_process_server(max_input_bytes=CAP).call("codex_review_changes", max_passes=5)

    assert (result["verdict"], result["confidence"]) == ("fail", "low")
    assert (result["summary"], result["questions"]) == ("One.\n\nTwo.", ["Why?"])
    assert [one["severity"] for one in result["findings"]] == ["high", "nit", "nit"]
    assert result["meta"]["usage"]["total_tokens"] == 220
    assert result["coverage"] == {"complete": True, "omitted": [], "passes_needed": 2}


def test_a_failed_pass_is_an_omission(world, in_process_server):
    kept = {"say": {"findings": [finding(file="a.py", line=2)]}}
    one_pass_each(world, kept, {"http": 400}, {"say": '["Paid words"]'})
    result = in_process_server(max_input_bytes=CAP).call("codex_review_changes", max_passes=3)

    assert (result["verdict"], len(result["findings"])) == ("unknown", 1)
    assert omitted(result) == {"b.py": "pass_failed", "c.py": "pass_failed"}
    assert "Paid words" in result["notes"][1]


def answered_but_for_one_pass(world, supervisor):
    """Starts a review whose first pass hangs, so the second can only finish beside it."""
    one_pass_each(world, {"sh": "sleep 60"}, {"say": {"findings": [finding(file="b.py", line=2)]}})
    job = supervisor.call("codex_review_changes_async", max_passes=2)["job_id"]
    until((world.jobs / job / "answers").exists)
    return job


def test_a_cancelled_review_keeps_the_finished_passes(world, in_process_server):
    supervisor = in_process_server(max_input_bytes=CAP)
    job = answered_but_for_one_pass(world, supervisor)
    supervisor.call("codex_job_cancel", job_id=job)
    result = supervisor.call("codex_job_result", job_id=job, wait_seconds=30)

    assert (result["error"]["code"], result.get("verdict")) == ("job_cancelled", "unknown")
    assert [one["file"] for one in result["findings"]] == ["b.py"]


def test_a_pass_that_the_deadline_stops_is_an_omission(world, in_process_server, monkeypatch):
    jobs, start = [], JobActor.__init__
    monkeypatch.setattr(
        JobActor, "__init__", lambda job, *a, **k: jobs.append(job) or start(job, *a, **k)
    )
    supervisor = in_process_server(max_input_bytes=CAP)
    job = answered_but_for_one_pass(world, supervisor)
    trio.from_thread.run_sync(
        setattr, jobs[0]._slots.scope, "deadline", 0, trio_token=supervisor._token
    )
    result = supervisor.call("codex_job_result", job_id=job, wait_seconds=30)

    assert (result["verdict"], omitted(result)) == ("unknown", {"a.py": "pass_failed"})
    assert [one["location"] for one in result["findings"]] == ["in_diff"]


def test_findings_outlive_the_repository(world, in_process_server, monkeypatch):
    answer = {"verdict": "fail", "findings": [finding(file="b.py", line=1)]}
    world.commit({"b.py": "print(1)\n"})
    gate, server = Gate(monkeypatch), in_process_server()
    steps = script({"say": answer, "gate": True})
    job = server.call("codex_review_changes_async", commit="HEAD", extra_context=steps)["job_id"]
    gate.await_arrival()
    (world.repo / ".git/objects").rename(world.top / "objects")
    gate.open()
    result = result_of(server, job)

    assert (result["verdict"], len(result["findings"]), result["stale"]) == ("fail", 1, True)
    assert "could not be checked" in result["notes"][0]


def test_many_files_give_a_bounded_answer(world, in_process_server):
    write(world.repo, {f"some/long/folder/name/file_{n}.py": "x = 1\n" for n in range(1200)})
    dry = in_process_server(max_input_bytes=CAP).call("codex_dry_run")

    assert len(json.dumps(dry)) < SUMMARY_LIMIT
    assert dry["coverage"]["omitted_count"] > 1100
    assert dry["coverage"]["passes_needed"] > 16


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
def test_an_unreadable_submodule_is_named_and_allows_no_pass(world, in_process_server):
    world.git("init", "-q", world.top / "lib")
    world.commit({"x": "good\n"}, cwd=world.top / "lib")
    world.git("-c", "protocol.file.allow=always", "submodule", "add", world.top / "lib")
    world.commit({})
    write(world.repo, {"lib/x": "evil\n", "a.txt": "two\n"})
    (world.repo / "lib").chmod(0)
    result = in_process_server().call("codex_review_changes", extra_context=answering())
    (world.repo / "lib").chmod(0o755)

    assert result["verdict"] == "unknown"
    assert result["coverage"]["omitted"] == [{"path": "lib/", "reason": "unreadable"}]
