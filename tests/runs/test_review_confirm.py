"""Confirming findings. The second run finds its script in the last finding that it is shown."""

import pytest

from cic.codex.scripted_model import script
from cic.runs.review import confirm
from tests.support.reviews import answering, block, finding, last_prompt
from tests.support.turns import await_activity, outputs, prompts, result_of, steps_of
from tests.support.world import write

SUM = 'got=$(sh calc.sh 2 3); echo "wanted 5, got $got"; [ "$got" = 5 ]'


@pytest.fixture(autouse=True)
def _broken_sum(world):
    world.commit({"calc.sh": "echo $(($1 + $2))\n", ".gitignore": "out\n", "sub/keep": ""})
    write(world.repo, {"calc.sh": "echo $(($1 - $2))\n", "new.sh": "echo wrong\n"})


def claims(count, *steps, severity="high", **answer):
    """A review with this many findings and a low one, whose check takes these steps."""
    found = [finding(title=f"Claim {n}", severity=severity) for n in range(1, count)]
    found.append(finding(title=f"Claim {count}", severity="medium", risk=script(*steps)))
    return answering(*found, finding(title="Minor", severity="low"), **answer)


def checks(*entries):
    return {"say": {"checks": [{"id": f"F{n}"} | one for n, one in enumerate(entries, 1) if one]}}


def statuses(result):
    return {one["id"]: (one["confirmation"] or {}).get("status") for one in result["findings"]}


def test_only_a_script_that_cic_sees_fail_reproduces_a_finding(world, in_process_server, model):
    server = in_process_server(cwd=world.repo / "sub", allow_hosts="registry.invalid")
    second = checks(
        {"script": "touch out litter; echo 'echo 5' > calc.sh", "reason": "I saw it fail."},
        {"script": "test ! -e out -a ! -e litter -a ! -e ../planted -a ! -e planted"},
        {"script": 'echo "failed after $RANDOM ms"; exit 1'},
        {"script": "no-such-command"},
        {"is_wrong": True, "reason": "The caller checks that."},
        None,
        {"script": 'test "$(sh new.sh)" = right'},
        {"script": SUM},
    )
    plant = {"sh": "touch ../planted && echo WROTE-$((1+1)); git diff HEAD~1 --stat"}
    result = server.call(
        "codex_review_changes", confirm=True, extra_context=claims(8, plant, second)
    )

    assert list(statuses(result).items()) == [
        *(("F7", "reproduced"), ("F8", "reproduced")),
        *((f"F{number}", "unconfirmed") for number in (1, 2, 3, 4)),
        *(("F5", "disputed"), ("F6", "unconfirmed"), ("F9", None)),
    ]
    new, proved, passed, clean, alike = (one["confirmation"] for one in result["findings"][:5])
    assert (proved["script"], proved["output_tail"]) == (SUM, "wanted 5, got -1\n")
    assert [one["passes_on_base"] for one in (proved, new, alike)] == [True, False, False]
    assert all("does not fail" in one["reason"] for one in (passed, clean))
    assert (result["verdict"], result["notes"], result["stale"]) == ("fail", [], False)
    assert "2 reproduced" in result["headline"]
    assert result["meta"]["security_warnings"] == []

    [prompt] = prompts(model.requests[-1])[-1:]
    assert not any("Now review the diff" in text for text in prompts(model.requests[-1]))
    assert ("Minor" in block(prompt, "findings"), "registry.invalid" in prompt) == (False, False)
    assert "WROTE-2" in outputs(model.requests[-1])
    assert "2 files changed" in outputs(model.requests[-1])
    assert world.git("status", "--porcelain", "--ignored") == "M calc.sh\n?? new.sh"
    assert len(list(world.trees.iterdir())) == 1
    assert "F8's script, on the base" in str(steps_of(server, result["meta"]["job_id"]))

    server.call("codex_delegate", follow_up=result["meta"]["job_id"], task="Fix. " + script({}))
    handed = block(last_prompt(model), "findings")
    assert f"script: {SUM}" in handed
    assert "disputed: The caller checks that." in handed


def test_a_reproduced_finding_ends_a_pass_and_a_slow_script_proves_nothing(
    world, in_process_server, monkeypatch
):
    monkeypatch.setattr(confirm, "SCRIPT_SECONDS", 6)
    world.commit({})
    write(world.repo, {"calc.sh": "echo 5\n"})  # Repaired since the reviewed commit.
    second = checks({"script": "sleep 600"}, {"script": SUM})
    context = claims(2, second, severity="medium", verdict="pass")
    result = in_process_server().call(
        "codex_review_changes", commit="HEAD", confirm=True, extra_context=context
    )

    assert statuses(result) == {"F2": "reproduced", "F1": "unconfirmed", "F3": None}
    assert "stopped after 6 s" in result["findings"][1]["confirmation"]["reason"]
    assert result["verdict"] == "concerns"
    assert not [line for line in world.processes().values() if "sleep 600" in line]


@pytest.mark.parametrize("step", [{"http": 400}, {"say": "No JSON."}])
def test_a_failed_check_leaves_the_review_whole(in_process_server, step):
    context = claims(2, step)
    result = in_process_server().call("codex_review_changes", confirm=True, extra_context=context)

    assert (result["verdict"], result["coverage"]["complete"]) == ("fail", True)
    assert statuses(result) == {"F1": "unconfirmed", "F2": "unconfirmed", "F3": None}
    assert ("did not finish" in str(result["notes"])) == ("http" in step)


def test_a_cancelled_check_keeps_the_review_and_what_it_has_proved(in_process_server):
    server = in_process_server()
    context = claims(2, checks({"script": SUM}, {"script": "sleep 600"}))
    job = server.call("codex_review_changes_async", confirm=True, extra_context=context)["job_id"]
    await_activity(server, job, phase="confirming", current="F2's script")
    server.call("codex_job_cancel", job_id=job)
    result = result_of(server, job)

    assert (result["ok"], result["verdict"]) == (True, "fail")
    assert statuses(result) == {"F1": "reproduced", "F2": "unconfirmed", "F3": None}
    assert result["findings"][1]["confirmation"]["script"] == "sleep 600"
    assert "did not finish" in result["notes"][0]


def test_with_only_minor_findings_nothing_more_is_spent(in_process_server, model):
    context = answering(finding(severity="low"), verdict="concerns")
    result = in_process_server().call("codex_review_changes", confirm=True, extra_context=context)

    assert (statuses(result), len(model.requests)) == ({"F1": None}, 1)


def test_a_change_in_a_submodule_is_not_cleared_by_the_base(world, in_process_server):
    world.git("init", "-q", world.top / "lib")
    world.commit({"x": "good\n"}, cwd=world.top / "lib")
    world.git("-c", "protocol.file.allow=always", "submodule", "add", world.top / "lib")
    world.commit({})
    world.commit({"x": "evil\n"}, cwd=world.repo / "lib")
    context = claims(1, checks({"script": "grep good lib/x"}))
    result = in_process_server().call("codex_review_changes", confirm=True, extra_context=context)

    assert "your current submodules" in result["findings"][0]["confirmation"]["reason"]
