import json
import re

import pytest

from cic.codex import scripted_model as scripted
from cic.codex.scripted_model import script
from cic.contract.errors import REMEDIES, Failure
from tests.support.trees import texts
from tests.support.turns import LIMIT, await_activity, outputs, prompts, result_of
from tests.support.world import write


def test_a_review_is_repeated_and_then_fixed_in_one_thread(world, in_process_server, model):
    server = in_process_server()
    write(world.repo, {"a.txt": "first draft\n"})
    first = server.call("codex_review_changes")
    write(world.repo, {"a.txt": "second draft\n"})
    model.requests.clear()
    second = server.call("codex_review_changes", follow_up=first["meta"]["job_id"])
    assert model.was_sent("first draft")
    assert model.was_sent("second draft")
    assert second["meta"]["usage"]["total_tokens"] == 110

    task = script({"sh": "echo fixed > a.txt"})
    fix = server.call("codex_delegate", task=task, follow_up=second["meta"]["job_id"])
    assert "-second draft\n+fixed\n" in fix["diff"]
    assert texts(world.repo) == {"a.txt": "second draft\n"}

    assert world.cic("apply", fix["meta"]["job_id"]).returncode == 0
    assert texts(world.repo) == {"a.txt": "fixed\n"}
    refused = in_process_server(allow_apply=1).call("codex_apply", job_id=first["meta"]["job_id"])
    assert refused["error"]["code"] == "no_patch"


def test_paths_in_the_answer_point_into_the_users_repository(world, in_process_server):
    server = in_process_server(
        scratch_mode="plain"
    )  # A mounted copy has the repository's own path.
    first = server.call("codex_delegate", task=script({"sh": "echo two > a.txt"}))
    [tree] = world.trees.glob("*/tree")
    finding = {"severity": "low", "title": "t", "evidence": "e", "risk": "r", "recommendation": "r"}
    answer = {
        "summary": f"See {tree}/a.txt and {tree.as_uri()}/a.txt.",
        "findings": [finding | {"file": f"{tree}/a.txt", "line": 1, "line_end": None}],
    }
    job_id = first["meta"]["job_id"]
    result = server.call("codex_delegate", task=script({"say": answer}), follow_up=job_id)

    assert result["summary"] == f"See {world.repo}/a.txt and {world.repo.as_uri()}/a.txt."
    assert world.repo / result["findings"][0]["file"] == world.repo / "a.txt"
    assert result["diff"] == first["diff"]


def repair(server, result):
    """Call the repair as it is given, and wait for any job that it starts."""
    given = result["error"]["repair"]
    reply = server.call(given["tool"], **given.get("arguments", {}))
    return result_of(server, reply["job_id"]) if given["tool"].endswith("_async") else reply


def test_a_stopped_branch_review_is_continued_on_the_same_target(world, in_process_server, model):
    world.git("checkout", "-qb", "topic")
    world.commit({"a.txt": "on the branch\n", "other.txt": "not chosen\n"})
    write(world.repo, {"harmless.txt": "uncommitted\n"})
    server, hang = in_process_server(), script({"sh": "sleep 987"})
    job = server.call(
        "codex_review_changes_async", base="main", paths=["a.txt"], extra_context=hang
    )
    await_activity(server, job["job_id"], current="sleep 987")
    server.call("codex_job_cancel", job_id=job["job_id"])

    again = repair(server, result_of(server, job["job_id"]))
    sent = prompts(model.requests[-1])[-1]
    other = server.call(
        "codex_review_changes", follow_up=again["meta"]["job_id"], scope="working_tree"
    )

    assert [again["meta"][name] for name in ("scope", "base", "paths")] == [
        "branch",
        "main",
        ["a.txt"],
    ]
    assert ("+on the branch" in sent, "harmless" in sent) == (True, False)
    assert [other["meta"][name] for name in ("scope", "base", "paths")] == [
        "working_tree",
        None,
        None,
    ]


def test_verify_model_and_effort_are_inherited_and_codex_sees_the_failure(
    world, in_process_server, model
):
    server, verify = in_process_server(), "grep fixed a.txt || { echo missing-$((6 * 7)); exit 3; }"
    options = {"verify": verify, "model": "gpt-5.5", "reasoning_effort": "high"}
    first = server.call("codex_delegate", task=script({"sh": "echo two > a.txt"}), **options)
    asked = server.call("codex_consult", question="Why?", follow_up=first["meta"]["job_id"])

    second = world.cic("delegate", "--json", "--follow-up", asked["meta"]["job_id"])

    result, request = json.loads(second.stdout), model.requests[-1]
    assert (second.returncode, result["verification"]["exit_code"]) == (1, 3)
    assert (request["model"], request["reasoning"]["effort"]) == ("gpt-5.5", "high")
    assert "missing-42" in prompts(request)[-1]
    job_id = result["meta"]["job_id"]
    third = server.call("codex_delegate", follow_up=job_id, verify="true", reasoning_effort="low")
    assert (third["verification"]["exit_code"], model.requests[-1]["reasoning"]["effort"]) == (
        0,
        "low",
    )


@pytest.mark.parametrize(
    ("tool", "argument"),
    [
        ("codex_consult", "question"),
        ("codex_review_changes", "extra_context"),
        ("codex_delegate", "task"),
    ],
)
@pytest.mark.parametrize("form", ["", "_async"])
def test_the_repair_after_a_usage_limit_works_as_given(
    world, in_process_server, monkeypatch, tool, argument, form
):
    write(world.repo, {"a.txt": "changed\n"})
    server = in_process_server()
    failed = server.call(tool + form, **{argument: script({"sh": "true"}, LIMIT)})
    failed = result_of(server, failed["job_id"]) if form else failed
    assert failed["error"]["code"] == "codex_rate_limited"
    monkeypatch.setattr(scripted, "_next_step", lambda _: {})

    assert failed["error"]["repair"]["tool"] == tool + form
    assert repair(server, failed)["meta"]["session_id"] == failed["meta"]["session_id"]
    assert server.call("codex_job_list")["jobs"][0]["error_code"] is None


def test_every_other_repair_that_names_a_tool_works_as_given(in_process_server):
    server = in_process_server(allow_apply=1)
    running = server.call("codex_consult_async", question=script({"sleep": 60}))["job_id"]
    done = server.call("codex_review_changes")["meta"]["job_id"]
    errors = [
        server.call("codex_job_result", job_id="abc"),
        server.call("codex_job_result", job_id=running),
        server.call("codex_apply", job_id=done),
    ]

    assert {e["error"]["code"] for e in errors} == {c for c, r in REMEDIES.items() if r.tool}
    assert [repair(server, error)["ok"] for error in errors] == [True] * 3


def test_a_task_that_never_reached_codex_is_sent_by_the_repair(in_process_server, model):
    server = in_process_server(max_parallel=1)
    first = server.call("codex_delegate", task="The first task.")["meta"]["job_id"]
    blocker = server.call("codex_consult_async", question=script({"sleep": 60}))["job_id"]
    task = script({"sh": "echo two > a.txt"})
    queued = server.call("codex_delegate_async", task=task, follow_up=first)["job_id"]
    for job_id in (queued, blocker):
        server.call("codex_job_cancel", job_id=job_id)

    assert repair(server, result_of(server, queued))["patch"]["files"] == ["a.txt"]


def test_round_two_can_restore_the_users_uncommitted_line(world, in_process_server, model):
    write(world.repo, {"a.txt": "one\nthe user's line\n"})
    server = in_process_server()
    first = server.call("codex_delegate", task=script({"sh": "rm a.txt; echo n > new"}))
    task = script({"sh": "git status --short; git checkout HEAD -- a.txt"})

    second = server.call("codex_delegate", task=task, follow_up=first["meta"]["job_id"])

    assert second["patch"]["files"] == ["new"]
    assert re.search(r" D a\.txt.*\?\? new", outputs(model.requests[-1]))


def test_the_note_on_dropped_edits_survives_a_usage_limit(world, in_process_server):
    server = in_process_server()
    first = server.call("codex_delegate", task=script({"sh": "echo codex > a.txt"}))
    write(world.repo, {"a.txt": "user\n"})

    second = server.call("codex_delegate", task=script(LIMIT), follow_up=first["meta"]["job_id"])

    assert second["error"]["code"] == "codex_rate_limited"
    assert "whose version was kept: a.txt." in second["notes"][0]
    assert b"whose version was kept" in world.cic("result", second["meta"]["job_id"]).stderr


def test_the_reason_why_verify_could_not_start_is_kept(in_process_server, monkeypatch):
    async def refuse(*_):
        raise Failure("sandbox_unavailable", "No room for a sandbox.")

    monkeypatch.setattr("cic.jobs.checks.run_command", refuse)

    result = in_process_server().call(
        "codex_delegate", task=script({"sh": "touch new"}), verify="true"
    )

    assert (result["verification"]["exit_code"], result["patch"]["files"]) == (None, ["new"])
    assert result["notes"][-1] == "No room for a sandbox."


def test_a_job_that_a_later_delegate_has_continued_is_refused_for_the_newest(
    in_process_server, model
):
    server = in_process_server()

    def follow(job_id, tool="codex_delegate"):
        return server.call(tool, follow_up=job_id)

    first = server.call("codex_delegate", task=script({"sh": "touch one"}))["meta"]["job_id"]
    assert follow(first, "codex_consult")["ok"]
    second = follow(first)["meta"]["job_id"]
    newest = follow(second, "codex_consult")["meta"]["job_id"]
    sent = len(model.requests)

    refused = follow(first)["error"]

    assert (refused["code"], len(model.requests)) == ("invalid_arguments", sent)
    assert newest in refused["message"]
    assert server.call("codex_delegate", **refused["repair"]["arguments"])["patch"]["files"] == [
        "one"
    ]
