"""Quota, through the real codex: read live, remembered, and kept apart."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cic.codex import account
from cic.codex.scripted_model import script
from tests.support.chatgpt import Backend, log_in, window
from tests.support.world import until


@pytest.fixture
def backend(world, monkeypatch):
    monkeypatch.setattr(account, "_LIVE_READ_SECONDS", 60)
    with Backend() as made:
        log_in(world.codex_home)
        world.configure_codex(made.config)
        yield made


def quota(server, **arguments):
    return server.call("codex_status", **arguments)["rate_limit"]


def age_the_reading(world, seconds):
    [path] = world.state.glob("cic/cache/quota-*")
    stored = json.loads(path.read_text())
    stored["quota"]["as_of"] -= seconds
    path.write_text(json.dumps(stored))


def test_refresh_reads_once_for_all_askers_and_only_when_needed(
    world, in_process_server, backend, model
):
    server = in_process_server()
    assert (quota(server)["status"], backend.reads) == ("unknown", [])

    with ThreadPoolExecutor(4) as threads:
        reports = list(threads.map(lambda _: quota(server, refresh=True), range(4)))

    live = next(report for report in reports if report["source"] == "live")
    assert {report["status"] for report in reports} == {"limited"}
    assert (live["limiting_window"], live["plan_type"]) == ("secondary", "plus")
    assert (live["primary"]["remaining_percent"], live["primary"]["window_minutes"]) == (70, 300)
    assert quota(in_process_server(), refresh=True)["source"] == "plugin_cache"
    assert (backend.reads, model.requests) == (["account-1"], [])
    until(lambda: not world.processes())


def test_a_stale_reading_is_replaced_or_else_kept(world, in_process_server, backend):
    quota(in_process_server(), refresh=True)
    age_the_reading(world, 2000)
    backend.usage = None
    kept = quota(in_process_server(), refresh=True)
    assert (kept["source"], kept["is_stale"], kept["status"]) == ("plugin_cache", True, "limited")

    backend.report(window(1, 604_800))
    weekly = quota(in_process_server(), refresh=True)
    assert (weekly["source"], weekly["status"], weekly["primary"]) == ("live", "available", None)

    age_the_reading(world, -(10**6))  # The clock was set back since.
    backend.report(window(100, 18_000))
    assert quota(in_process_server(), refresh=True)["status"] == "exhausted"


def test_a_spending_limit_outranks_healthy_windows(in_process_server, backend):
    backend.report(window(1, 18_000), spend_control={"reached": True})
    status = in_process_server().call("codex_status", refresh=True)
    if status["codex_version"].startswith("0.142."):
        pytest.skip("this codex does not pass the limit on")

    assert status["rate_limit"]["status"] == "exhausted"


def test_a_backend_that_never_answers_costs_a_bounded_wait(
    world, in_process_server, backend, monkeypatch
):
    monkeypatch.setattr(account, "_LIVE_READ_SECONDS", 1)
    released = threading.Event()
    backend.on_read = released.wait

    report = quota(in_process_server(), refresh=True)

    released.set()
    assert report["status"] == "unknown"
    until(lambda: not world.processes())


def test_a_reading_never_crosses_logins_or_homes(world, in_process_server, backend):
    server = in_process_server()
    assert quota(server, refresh=True)["status"] == "limited"

    for other in ({"account": "account-2"}, {"user": "a-colleague"}):
        log_in(world.codex_home, **other)
        assert quota(server)["primary"] is None
    backend.on_read = lambda: log_in(world.codex_home)
    assert quota(server, refresh=True)["primary"] is None  # The login changed during the read.
    assert quota(server)["status"] == "limited"

    log_in(world.top / "second-home")
    assert (
        quota(in_process_server(env={"CODEX_HOME": str(world.top / "second-home")}))["primary"]
        is None
    )
    assert quota(in_process_server(env={"CODEX_API_KEY": "dummy"}), refresh=True)["primary"] is None
    assert len(backend.reads) == 2


def test_a_run_records_quota_which_advises_and_never_blocks(world, in_process_server):
    server = in_process_server()
    spent = {"headers": {"x-codex-primary-used-percent": "100"}}

    first = server.call("codex_consult", question=script(spent))

    assert (
        first["meta"]["rate_limit"]["status"] == quota(in_process_server())["status"] == "exhausted"
    )
    assert server.call("codex_consult", question="Again?")["ok"]
    assert quota(server)["status"] == "available"


def test_a_login_that_is_in_no_file_cannot_vouch_for_a_reading(world, in_process_server):
    (world.codex_home / "auth.json").unlink()
    server = in_process_server()
    server.call("codex_consult", question="Hello?")

    report = quota(server)

    assert (report["status"], report["home_unverified"]) == ("unknown", True)


def test_a_usage_limit_gives_the_true_delay(in_process_server):
    reset = int(time.time()) + 3 * 86_400
    limit = {
        "http": 429,
        "body": {"error": {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": reset}},
        "headers": {"x-codex-secondary-used-percent": "100", "x-codex-secondary-reset-at": reset},
    }
    server = in_process_server()

    before = time.time()
    result = server.call("codex_consult", question=script({"sh": "echo status 401"}, limit))

    error, report = result["error"], result["meta"]["rate_limit"]
    assert (error["code"], error["temporary"]) == ("codex_rate_limited", True)
    assert before - 1 < reset - error["retry_after_ms"] / 1000 < time.time() + 1
    assert (report["status"], report["limiting_window"]) == ("exhausted", "secondary")
    [listed] = server.call("codex_job_list")["jobs"]
    assert (listed["status"], listed["error_code"]) == ("done", "codex_rate_limited")


def test_the_windows_of_another_limit_are_not_taken_for_the_accounts(in_process_server):
    other = {
        "x-codex-other-primary-used-percent": "99",
        "x-codex-other-primary-window-minutes": "60",
        "x-codex-other-primary-reset-at": int(time.time()) + 3600,
    }

    result = in_process_server().call("codex_consult", question=script({"headers": other}))

    assert result["meta"]["rate_limit"]["status"] == "unknown"
