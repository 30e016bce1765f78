from cic.selftest.model import script
from tests.support.trees import texts
from tests.support.world import write


def test_a_review_is_repeated_and_then_fixed_in_one_thread(world, local, model):
    server = local()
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
    refused = local(allow_apply=1).call("codex_apply", job_id=first["meta"]["job_id"])
    assert refused["error"]["code"] == "no_patch"


def test_paths_in_the_answer_point_into_the_users_repository(world, local):
    server = local()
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
