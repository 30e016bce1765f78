"""Each kind of bad input gets its own error and repair, before anything is spent."""

import json

import pytest

from cic.tools.table import TOOLS

REJECTED = "zz-rejected-zz"
CASES = [
    ("codex_consult", {"question": " \n"}, "invalid_arguments", "question"),
    ("codex_consult", {}, "invalid_arguments", "question"),
    ("codex_consult_async", {"question": [REJECTED]}, "invalid_arguments", "question"),
    ("codex_consult", {"question": "\ud800"}, "invalid_arguments", "question"),
    ("codex_consult", {"question": "q", "sandbox": REJECTED}, "invalid_arguments", "sandbox"),
    ("codex_consult", {"question": "q", "detail": REJECTED}, "invalid_arguments", "detail"),
    ("codex_consult", {"question": "q", "model": f"{REJECTED}\0"}, "invalid_arguments", "model"),
    ("codex_consult", {"question": REJECTED * 20_000}, "input_too_large", "question"),
    (
        "codex_consult_async",
        {"question": "q" * 150_000, "extra_context": "é" * 30_000},
        "input_too_large",
        "extra_context",
    ),
    ("codex_delegate", {"task": REJECTED * 20_000}, "input_too_large", "task"),
    (
        "codex_delegate",
        {"task": "t", "workspace_root": REJECTED},
        "invalid_workspace_root",
        "workspace_root",
    ),
    (
        "codex_dry_run",
        {"workspace_root": f"/{REJECTED}"},
        "invalid_workspace_root",
        "workspace_root",
    ),
    ("codex_job_list", {"workspace_root": "/"}, "workspace_outside_roots", "workspace_root"),
    ("codex_review_changes", {"base": REJECTED}, "invalid_base", "base"),
    ("codex_review_changes_async", {"commit": REJECTED}, "invalid_commit", "commit"),
    ("codex_review_changes", {"paths": [f"../{REJECTED}"]}, "invalid_paths", "paths"),
    ("codex_review_changes", {"max_passes": 17}, "invalid_arguments", "max_passes"),
    (
        "codex_job_status",
        {"job_id": "f" * 32, "wait_seconds": -1},
        "invalid_arguments",
        "wait_seconds",
    ),
    ("codex_job_result", {"job_id": f"../{REJECTED}"}, "job_not_found", None),
    ("codex_job_cancel", {"job_id": "f" * 32}, "job_not_found", None),
    ("codex_consult", {"question": "q", "follow_up": REJECTED}, "job_not_found", None),
]


def test_bad_requests_are_refused_by_name_and_leave_nothing(in_process_server, world, model):
    server = in_process_server()
    for tool, arguments, code, field in CASES:
        envelope = server.call(tool, **arguments)
        error = envelope["error"]

        assert (error["code"], error.get("details", {}).get("field")) == (code, field), arguments
        assert (error["temporary"], error["retry_after_ms"]) == (False, None)
        assert error["repair"]["next_step"]
        assert error["repair"]["alternative"]
        assert REJECTED not in json.dumps(envelope)
        assert None not in envelope["meta"].values()
        assert "job_id" not in envelope["meta"]
    assert not model.requests
    assert not list(world.jobs.iterdir())


def test_errors_say_what_would_be_accepted(in_process_server, world):
    server = in_process_server()

    choice = server.call("codex_dry_run", scope="all", verbose=True)["error"]
    size = server.call("codex_consult", question="q" * 200_001)["error"]
    roots = server.call("codex_dry_run", workspace_root=str(world.home))["error"]

    allowed = {
        problem["field"]: problem["allowed_values"] for problem in choice["invalid_arguments"]
    }
    assert allowed["scope"] == ["working_tree", "staged", "branch", "commit", "since_base"]
    assert "paths" in allowed["verbose"]
    assert (size["limit_bytes"], size["actual_bytes"]) == (200_000, 200_001)
    assert roots["candidate_roots"] == [str(world.repo)]


def test_a_link_does_not_lead_out_of_the_roots(in_process_server, world):
    (world.repo / "out").symlink_to(world.home)

    error = in_process_server().call("codex_job_list", workspace_root=str(world.repo / "out"))[
        "error"
    ]

    assert error["code"] == "workspace_outside_roots"


def test_null_and_empty_optional_arguments_mean_unset(in_process_server):
    plan = in_process_server().call(
        "codex_dry_run", scope=None, base="", paths=None, max_passes=None
    )

    assert (plan["scope"], plan["base"], plan["workspace_source"]) == (
        "working_tree",
        None,
        "roots",
    )


def test_missing_git_and_missing_repository_are_told_apart(in_process_server, world):
    assert (
        in_process_server(cwd=world.home).call("codex_dry_run")["error"]["code"] == "not_a_git_repo"
    )
    assert (
        in_process_server(env={"PATH": "/nowhere"}).call("codex_dry_run")["error"]["code"]
        == "git_unavailable"
    )


@pytest.mark.parametrize(
    ("tool", "asked", "given"),
    [
        ("codex_review_changes", 1, 10),
        ("codex_review_changes", 5000, 600),
        ("codex_review_changes", None, 1800),
        ("codex_review_changes_async", 900, 900),
        ("codex_review_changes_async", 5000, 1800),
        ("codex_review_changes_async", None, 1800),
    ],
)
def test_timeouts_are_clamped(in_process_server, tool, asked, given):
    assert in_process_server().call(tool, timeout_seconds=asked)["meta"]["timeout_seconds"] == given


def test_a_crash_in_a_handler_is_an_envelope_and_the_next_call_works(
    in_process_server, monkeypatch
):
    server = in_process_server()
    monkeypatch.setattr("cic.tools.runs.review_dry_run", lambda *_: {}[REJECTED])

    crashed = server.call("codex_dry_run")

    assert (crashed["error"]["code"], crashed["error"]["temporary"]) == ("internal_error", True)
    assert REJECTED not in json.dumps(crashed)
    assert server.call("codex_job_list")["jobs"] == []


def test_capabilities_describe_the_tools_that_are_offered(in_process_server):
    plain, applying = (
        in_process_server(allow_apply=on).call("codex_capabilities") for on in (0, 1)
    )

    details = {detail["name"]: detail for detail in plain["tool_details"]}
    assert (len(plain["active_tools"]), len(plain["free_tools"])) == (7, 11)
    assert details.keys() == TOOLS.keys() - {"codex_apply"}
    assert details["codex_job_steer"]["required_params"] == ["job_id", "message"]
    assert details["codex_delegate_async"]["async_lifecycle"]["cancel_tool"] == "codex_job_cancel"
    assert ("apply" in plain["tiers"], "apply" in applying["tiers"]) == (False, True)
    assert "codex_apply" in applying["free_tools"]
