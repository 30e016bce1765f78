import pytest

from cic.codex.build import cannot_start
from cic.codex.failures import startup_failure, turn_failure
from tests.support.permissive import ask


def refusal(status, **error):
    return {"http": status, "body": {"error": {"message": "No.", **error}}}


def test_each_refusal_by_the_provider_has_its_code(in_process_server):
    server = in_process_server()
    cases = [
        (refusal(401), "codex_auth_required"),
        (refusal(429), "codex_rate_limited"),
        (refusal(429, type="usage_limit_reached"), "codex_rate_limited"),
        (refusal(429, type="usage_not_included"), "codex_quota_exceeded"),
        (refusal(400, code="context_length_exceeded"), "input_too_large"),
        (refusal(500), "codex_unavailable"),
        (refusal(503, code="server_is_overloaded"), "codex_unavailable"),
        (refusal(400, message="Took 14012 tokens, 429 of them cached."), "nonzero_exit"),
    ]
    errors = [ask(server, "codex_consult", step)["error"] for step, _ in cases]

    assert [error["code"] for error in errors] == [code for _, code in cases]
    assert all(bool(error["retry_after_ms"]) == error["temporary"] for error in errors)


def test_a_logged_out_user_is_told_to_log_in(world, in_process_server, model, monkeypatch):
    def no_websocket(handler):
        handler.send_error(426)

    # With these two answers, codex does not pause between its attempts.
    monkeypatch.setattr(model.RequestHandlerClass, "do_GET", no_websocket, raising=False)
    step = refusal(401, message="Missing bearer") | {"headers": {"retry-after": "0"}}
    (world.codex_home / "auth.json").unlink()
    (world.codex_home / "config.toml").write_text(
        f'openai_base_url = "{model.provider["base_url"]}"\nanalytics.enabled = false\n'
    )
    error = ask(in_process_server(), "codex_consult", step)["error"]

    assert (error["code"], error["temporary"]) == ("codex_auth_required", False)
    assert "401 Unauthorized: Missing bearer" in error["message"]
    assert "codex login" in error["repair"]["alternative"]


def test_a_rejected_model_or_effort_is_named_and_not_echoed(in_process_server):
    server = in_process_server()
    for field, said in {
        "model": "The 'zzz' model is not supported when using Codex with a ChatGPT account.",
        "reasoning_effort": "[reasoning.effort] [invalid_enum_value] Invalid value: 'zzz'.",
    }.items():
        error = ask(server, "codex_consult", refusal(400, message=said), **{field: "zzz"})["error"]

        assert (error["code"], error["details"]["field"]) == ("invalid_arguments", field)
        assert "zzz" not in str(error)


def test_a_broken_config_is_named_before_spending_and_not_quoted(world, in_process_server, model):
    server = in_process_server()
    for line in ('x = "hunter2', 'model_verbosity = "hunter2"', 'mcp_servers.a.env = "hunter2"'):
        world.configure_codex(line)
        error = ask(server, "codex_consult")["error"]

        assert (error["code"], model.requests) == ("invalid_codex_config", []), error
        assert "hunter2" not in str(error)
    world.configure_codex('approval_policy = "hunter2"')  # A pin takes its place.
    assert ask(server, "codex_consult")["ok"]


@pytest.mark.parametrize(
    ("stderr", "code"),
    [
        ("Error: no rollout found for thread id 1", "follow_up_unavailable"),
        ("Error: thread already has an active writer", "thread_busy"),
        ("Error: input_too_large", "input_too_large"),
        ("error: unexpected argument '--json' found", "cli_contract_changed"),
        ("Error: Unknown feature flag: hooks", "cli_contract_changed"),
        ("thread 'main' panicked", "nonzero_exit"),
    ],
)
def test_failures_at_start(stderr, code):
    assert startup_failure(1, stderr).error.code == code


@pytest.mark.parametrize(
    ("status", "rest"),
    [
        (1, "load config.toml"),
        (-9, "error: unexpected argument"),
        (1, "error: input_too_large\nError: channel closed"),
    ],
)
def test_a_file_that_codex_quotes_in_its_log_is_not_the_cause(status, rest):
    log = "2027-01-02T16:59:18Z ERROR codex_core: Failed to find expected lines in a.txt:"

    assert startup_failure(status, f"{log}\n{rest}").error.code == "nonzero_exit"


@pytest.mark.parametrize(
    ("message", "code", "delay"),
    [
        ("Quota exceeded. Check your plan and billing details.", "codex_quota_exceeded", None),
        ("Missing environment variable: `MY_KEY`.", "codex_auth_required", None),
        ("Rate limit reached. Please try again in 1.5s.", "codex_rate_limited", 1500),
        ("Rate limit reached. Please try again in 7m12s.", "codex_rate_limited", 432_000),
        ("You've hit your usage limit. Try again in 2 days 1 hour.", "codex_rate_limited", 1764e5),
        ("You hit your spend cap set in your workspace.", "codex_quota_exceeded", None),
        ("Connection failed: error sending request", "codex_unavailable", 60_000),
    ],
)
def test_failures_of_a_turn(message, code, delay):
    error = turn_failure(message, model=None, effort=None, quota=None, now=0).error

    assert (error.code, error.retry_after_ms) == (code, delay)


def test_a_deleted_workspace_is_not_a_missing_codex(tmp_path):
    assert cannot_start(FileNotFoundError(), tmp_path / "x").error.code == "invalid_workspace_root"
    assert cannot_start(FileNotFoundError(), tmp_path).error.code == "codex_not_found"
    assert cannot_start(BlockingIOError(), tmp_path).error.code == "internal_error"


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("request timed out", "codex_unavailable"),
        ("Error while reading the server response: connection reset", "codex_unavailable"),
        ("Flex capacity unavailable.", "codex_unavailable"),
        (
            "stream disconnected before completion: Incomplete response returned, reason: "
            "content_filter",
            "nonzero_exit",
        ),
    ],
)
def test_only_passing_faults_are_outages(message, code):
    assert turn_failure(message, model=None, effort=None, quota=None, now=0).error.code == code
