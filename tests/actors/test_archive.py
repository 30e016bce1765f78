"""Stored jobs: expiry, eviction, damage and orphans."""

import json
import os

import pytest
import trio

from tests.support.mock_clock import EPOCH, fake_run


def edit_record(server, job_id, /, **changes):
    path = server.store.jobs / job_id / "record.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


async def test_a_job_is_kept_for_its_owners_ttl_from_its_end(autojump_clock, mock_clock_server):
    server, hasty = mock_clock_server(job_ttl=100), mock_clock_server(job_ttl=60)
    job_id = await server.start(fake_run(10))
    assert (await server.status(job_id))["expires_at"] is None

    await trio.sleep(109)
    assert await hasty.states() == {job_id: "done"}
    assert (await hasty.status(job_id))["expires_at"] == "2033-05-18T03:35:10.000+00:00"
    await trio.sleep(2)
    assert (await server.result(job_id))["error"]["code"] == "job_not_found"
    assert await server.states() == {}
    assert not [*server.store.jobs.iterdir()]


async def test_the_count_cap_takes_only_results_that_were_read(autojump_clock, mock_clock_server):
    server = mock_clock_server(job_max_count=2, job_ttl=60)
    (server.top / "elsewhere").mkdir()
    running = await server.start(fake_run(99))
    await trio.sleep(1)
    elsewhere = await server.finish(workspace_root=str(server.top / "elsewhere"))
    unread, read = await server.finish(), await server.finish()
    await server.result(read)

    third = await server.finish()
    await trio.sleep(0.01)
    assert {*os.listdir(server.store.jobs)} == {running, elsewhere, unread, third}

    fourth = await server.finish()
    assert [*await server.states()] == [running, fourth, third, unread, elsewhere]
    here = await server.call("job_list")
    assert [job["job_id"] for job in here["jobs"]] == [running, fourth, third, unread]
    await trio.sleep(70)
    assert await server.states() == {running: "running"}


async def test_foreground_results_reach_their_callers_whatever_the_cap(
    autojump_clock, mock_clock_server, nursery
):
    server, results = mock_clock_server(job_max_count=1), []

    async def call():
        results.append((await server.foreground(fake_run(1)))["ok"])

    for _ in range(12):
        nursery.start_soon(call)
    await trio.sleep(2)

    assert results == [True] * 12
    assert len(await server.states()) == 1


async def test_consuming_deletes_only_what_was_delivered_whole(autojump_clock, mock_clock_server):
    server = mock_clock_server()
    short, long, broken = [await server.finish(text) for text in ("brief", "long " * 20_000, "x")]
    running = await server.start(fake_run(9))
    (server.store.jobs / broken / "result.json").write_text('{"ok": true, "meta": 1}')

    replies = [
        await server.call("job_consume_result", job_id=job)
        for job in (short, long, broken, running, short, long)
    ]

    assert [reply.get("error", {}).get("code") for reply in replies] == [
        *(None, None, "job_damaged", "job_running", "job_not_found", "job_not_found")
    ]
    assert {*os.listdir(server.store.jobs)} == {long, broken, running}
    assert {*await server.states()} == {broken, running}


@pytest.mark.parametrize(
    "damage",
    [
        "",
        '{"format": 1, "job_',
        "[]",
        None,
        {"format": 2},
        {"started_at": 1e308},
        {"ttl_seconds": -1},
        {"state": "paused"},
        {"job_id": "0" * 32},
    ],
    ids=str,
)
async def test_a_damaged_record_is_reported_for_that_job_alone(
    autojump_clock, mock_clock_server, damage
):
    server = mock_clock_server(job_ttl=86_400)
    good, bad = await server.finish(), await server.finish()
    record = server.store.jobs / bad / "record.json"
    if isinstance(damage, dict):
        edit_record(server, bad, **damage)
    elif damage is None:
        record.unlink()
    else:
        record.write_text(damage)
    os.utime(record.parent, (EPOCH, EPOCH))

    listed = {job["job_id"]: job["error_code"] for job in (await server.call("job_list"))["jobs"]}

    assert listed == {good: None, bad: "job_damaged"}
    for tool in ("job_status", "job_result", "job_cancel", "job_consume_result"):
        assert (await server.call(tool, job_id=bad))["error"]["code"] == "job_damaged"
    await trio.sleep(2 * 86_400)
    assert await server.states() == {}
    assert record.parent.exists() == (damage == {"format": 2})


@pytest.mark.parametrize("is_own", [True, False])
async def test_a_running_job_with_a_damaged_record_can_be_cancelled(
    autojump_clock, mock_clock_server, is_own
):
    server, other = mock_clock_server(), mock_clock_server()
    job_id = await server.start(fake_run(99))
    await trio.sleep(1)
    (server.store.jobs / job_id / "record.json").write_text("{")

    status = await (server if is_own else other).call("job_cancel", job_id=job_id)

    assert status["status"] == "cancelled"


async def test_an_owner_that_died_between_result_and_record_has_lost_nothing(
    autojump_clock, mock_clock_server
):
    server = mock_clock_server()
    whole, unreadable = await server.finish("paid for"), await server.finish()
    await trio.sleep(1)
    for job_id in (whole, unreadable):
        edit_record(server, job_id, state="running", finished_at=None)
    result = server.store.jobs / unreadable / "result.json"
    result.write_text('{"ok": false, "meta": {}, "error": 3}')
    os.utime(result.parent, (EPOCH, EPOCH))

    assert await server.states() == {whole: "done", unreadable: "failed"}
    assert (await server.result(whole))["summary"] == "paid for"
    assert (await server.result(unreadable))["error"]["code"] == "job_damaged"
    assert result.read_text() == '{"ok": false, "meta": {}, "error": 3}'


async def test_what_is_not_ours_is_left_alone(autojump_clock, mock_clock_server):
    server = mock_clock_server(job_max_count=1, job_ttl=60)
    await server.finish()
    jobs = server.store.jobs
    foreign = [server.top / "state" / ("a" * 32), jobs / ("b" * 32), jobs / "notes"]
    for folder in foreign:
        folder.mkdir()
        (folder / "record.json").write_text("{}")
    await trio.sleep(1000)

    assert await server.states() == {}
    assert (await server.status("b" * 32))["error"]["code"] == "job_not_found"
    assert [os.listdir(folder) for folder in foreign] == [["record.json"]] * 3
