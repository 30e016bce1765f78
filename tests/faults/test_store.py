"""The store is shared, full, read-only or over its bounds."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from cic.codex.scripted_model import script
from cic.scratch import pool
from tests.support.faults import (
    EDIT,
    Disk,
    assert_has_the_edit,
    linux_only,
    start_stuck_delegate,
    supervisor_of,
)
from tests.support.turns import Gate
from tests.support.world import until

pytestmark = linux_only


@pytest.fixture
def disk(world):
    made = Disk(world)
    try:
        if not made.is_mounted:
            pytest.skip("needs a mount namespace")
        yield made
    finally:
        made.close()


def assert_refuses_before_spending(server, model, cause):
    sent = len(model.requests)
    for reply in (
        server.call("codex_consult", question="Hello?"),
        server.call("codex_delegate_async", task="Do it."),
    ):
        assert reply["error"]["code"] == "store_unavailable"
        assert cause in reply["error"]["message"]
    assert len(model.requests) == sent


def test_a_full_disk_refuses_new_work_and_loses_none(world, disk, model, monkeypatch):
    owner, other, gate = disk.serve(), disk.serve(), Gate(monkeypatch)
    stuck = start_stuck_delegate(world, owner)
    asked = owner.call("codex_consult_async", question=script({"gate": True, "say": "Paid."}))
    gate.await_arrival()
    disk.fill()

    assert_refuses_before_spending(other, model, "No space left")
    assert [job["status"] for job in other.call("codex_job_list")["jobs"]] == ["running"] * 2
    assert other.call("codex_job_cancel", job_id=stuck)["status"] == "cancelled"
    disk.fill()
    gate.open()
    result = other.call("codex_job_result", job_id=asked["job_id"], wait_seconds=30)
    assert result["summary"] == "Paid."
    assert_has_the_edit(other.call("codex_job_result", job_id=stuck), partial=True)


def test_edits_that_do_not_fit_wait_in_their_tree_until_there_is_room(world, disk, monkeypatch):
    server, gate = disk.serve(), Gate(monkeypatch)
    edit = {"sh": "head -c 900000 /dev/urandom > big"}
    job_id = server.call("codex_delegate_async", task=script(edit, {"gate": True, "say": "Made."}))[
        "job_id"
    ]
    gate.await_arrival()
    disk.fill()
    gate.open()

    stranded = server.call("codex_job_result", job_id=job_id, wait_seconds=30)
    assert (stranded["error"]["code"], stranded["summary"]) == ("store_unavailable", "Made.")
    assert f"The edits are kept in {world.trees}" in stranded["error"]["message"]
    assert server.call("codex_job_status", job_id=job_id)["cleanup_warnings"]
    disk.free()

    rescued = until(
        lambda: (r := server.call("codex_job_result", job_id=job_id)).get("patch") and r
    )
    assert (rescued["patch"]["files"], rescued["patch"]["partial"]) == (["big"], False)
    assert (rescued["summary"], rescued["patch"]["applies_cleanly"]) == ("Made.", True)
    assert "ask again" not in rescued["error"]["message"]
    assert server.call("codex_job_status", job_id=job_id)["cleanup_warnings"] == []


def test_a_read_only_store_lists_reads_cancels_and_knows_a_dead_owner(world, disk, model):
    owner, other = disk.serve(), disk.serve()
    done = owner.call("codex_consult", question=script({"say": "Old."}))["meta"]["job_id"]
    orphan = start_stuck_delegate(world, owner)
    running = other.call("codex_consult_async", question=script({"sleep": 60}))["job_id"]
    until(lambda: len(model.requests) == 4)
    disk.make_read_only()
    os.kill(supervisor_of(owner), signal.SIGKILL)
    owner.process.wait(30)

    assert_refuses_before_spending(other, model, "Read-only file system")
    assert other.call("codex_job_cancel", job_id=running)["status"] == "cancelled"
    listed = other.call("codex_job_list")["jobs"]
    assert [job["status"] for job in listed] == ["cancelled", "failed", "done"]
    assert other.call("codex_job_consume_result", job_id=done)["summary"] == "Old."
    assert str(world.trees) in other.call("codex_job_result", job_id=orphan)["error"]["message"]
    disk.make_writable()
    assert_has_the_edit(other.call("codex_job_result", job_id=orphan), partial=True)


def test_a_truncated_record_spoils_only_its_own_job_and_that_can_be_cancelled(
    world, in_process_server
):
    owner, other = in_process_server(), in_process_server()
    done = owner.call("codex_review_changes")["meta"]["job_id"]
    job_id = start_stuck_delegate(world, owner)

    def is_reported():
        (world.jobs / job_id / "record.json").write_text('{"format": 1, "jo')
        listed = {job["job_id"]: job["error_code"] for job in other.call("codex_job_list")["jobs"]}
        return listed == {done: None, job_id: "job_damaged"}

    until(is_reported)
    assert other.call("codex_job_cancel", job_id=job_id)["status"] == "cancelled"
    assert_has_the_edit(other.call("codex_job_result", job_id=job_id), partial=True)


def test_servers_that_start_and_list_at_once_lose_and_confuse_nothing(world):
    def work(number):
        server, started = world.serve(), {}
        for turn in range(5):
            # A review of no changes costs no codex run.
            path = f"{number}-{turn}"
            started[server.call("codex_review_changes_async", paths=["a.txt", path])["job_id"]] = (
                path
            )
            listed = {job["job_id"]: job["status"] for job in server.call("codex_job_list")["jobs"]}
            assert started.keys() <= listed.keys()
            assert set(listed.values()) <= {"running", "done"}
        return server, started

    names = [f"{number}-{turn}" for number in range(3) for turn in range(5)]
    world.commit(dict.fromkeys(names, ""))
    with ThreadPoolExecutor(3) as threads:
        servers, jobs = zip(*threads.map(work, range(3)), strict=True)

    assert len(servers[0].call("codex_job_list")["jobs"]) == len(names)
    for number, started in enumerate(jobs):
        for job_id, path in started.items():
            result = servers[number - 1].call("codex_job_result", job_id=job_id, wait_seconds=30)
            assert result["meta"]["paths"] == ["a.txt", path]


def test_a_queued_delegate_spends_nothing_and_works_on_the_files_as_they_were(
    world, in_process_server, model
):
    server = in_process_server(max_parallel=1)
    first = start_stuck_delegate(world, server)
    dropped, last = [
        server.call("codex_delegate_async", task=f"{name} {script({'sh': 'cp a.txt copy'})}")[
            "job_id"
        ]
        for name in ("task-dropped", "task-last")
    ]
    (world.repo / "a.txt").write_text("changed later\n")

    assert server.call("codex_job_status", job_id=last)["activity"]["phase"] == "queued"
    for job_id in (dropped, first):
        assert server.call("codex_job_cancel", job_id=job_id)["status"] == "cancelled"

    assert "+one\n" in server.call("codex_job_result", job_id=last, wait_seconds=30)["diff"]
    assert not model.was_sent("task-dropped")


def test_a_patch_outlives_the_cap_until_applied_and_then_nothing_is_left(
    world, in_process_server, monkeypatch
):
    monkeypatch.setattr(pool, "MAX_IDLE_TREES", 0)
    server = in_process_server(job_max_count=1, allow_apply=1)
    job_id = server.call("codex_delegate", task=script(EDIT))["meta"]["job_id"]
    assert server.call("codex_job_consume_result", job_id=job_id)["ok"]
    newest = [server.call("codex_review_changes")["meta"]["job_id"] for _ in range(2)][-1]

    def kept():
        server.call("codex_job_list")
        return {*os.listdir(world.jobs), *os.listdir(world.trees)}

    until(lambda: kept() == {job_id, newest})
    assert server.call("codex_apply", job_id=job_id)["ok"]
    until(lambda: kept() == {job_id})  # It was used last, and its apply can be undone.
    newest = server.call("codex_review_changes")["meta"]["job_id"]
    until(lambda: kept() == {newest})
    until(lambda: all(newest in at for at, inner, _ in os.walk(world.state) if "objects" in inner))


def test_a_very_deep_folder_harms_no_later_job_and_is_cleaned_up(world):
    server = world.serve()
    bystander = server.call("codex_consult_async", question=script({"sleep": 100}))["job_id"]
    dig = "mkdir -p $(printf 'd/%.0s' $(seq 1100))"

    deep = server.call("codex_delegate", task=script(EDIT, {"sh": dig}))
    later = [server.call("codex_delegate", task=script(EDIT)) for _ in range(2)]
    listed = [server.call("codex_job_list") for _ in range(8)]

    for result in (deep, *later):
        assert_has_the_edit(result, partial=False)
    assert all(reply["ok"] for reply in listed)
    assert server.call("codex_job_cancel", job_id=bystander)["status"] == "cancelled"
    until(lambda: server.call("codex_job_list") and not list(world.trees.glob("*/tree/d")))
