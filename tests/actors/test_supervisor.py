"""Crashes inside the process, and a disk that refuses a result."""

import errno
from dataclasses import replace
from unittest import mock

import pytest
import trio

from cic.actors.job import PATIENCE_SECONDS, JobActor, Shutdown
from cic.actors.mailbox import Message
from cic.actors.supervisor import supervise
from cic.actors.worktree import LeaseTree
from cic.base.files import FileLock
from cic.base.tasks import together
from cic.contract.errors import Failure
from cic.jobs.archive import Archive
from cic.scratch.pool import Pool
from cic.store.folder import JobFolder
from tests.support.mock_clock import MockClockServer, fake_run, raising


async def lease(run, job):
    run.tier, actor = "propose", job._host
    job.spec = replace(job.spec, meta=job.spec.meta.replace(tier="propose"))
    tree = await actor._services.worktrees.ask(LeaseTree(run.env.cwd, run.env.folder.path))
    actor._copies.leases.append(tree)
    job.progress.on_change()


@pytest.fixture
def full_disk(monkeypatch):
    """Refuses results for as long as the list is not empty."""
    is_full, write = [True], JobFolder.write_result

    def write_result(folder, envelope):
        if is_full:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(folder, envelope)

    monkeypatch.setattr(JobFolder, "write_result", write_result)
    return is_full


@pytest.mark.parametrize("step", ["perform", "conclude"])
async def test_a_run_kind_that_raises_fails_its_own_job_alone(
    autojump_clock, mock_clock_server, step
):
    server = mock_clock_server()
    bystander = await server.start(fake_run(5))

    result = await server.foreground(fake_run(1, **{step: raising(KeyError("private"))}))

    assert result["error"]["code"] == "job_failed"
    assert "private" not in str(result)
    assert (await server.status(result["meta"]["job_id"]))["status"] == "failed"
    assert (await server.result(bystander, wait_seconds=9))["ok"]


async def test_a_job_stays_cancelled_if_saving_its_work_fails_too(
    autojump_clock, mock_clock_server
):
    server, full = mock_clock_server(), OSError(errno.ENOSPC, "No space left on device")
    job_id = await server.start(fake_run(99, perform=lease, conclude=raising(full)))
    await trio.sleep(1)

    status = await server.call("job_cancel", job_id=job_id)

    assert status["status"] == "cancelled"
    assert "scratch tree" in status["cleanup_warnings"][0]
    assert "No space left" in (await server.result(job_id))["error"]["message"]


async def test_a_job_actor_that_crashes_frees_its_lock_and_its_tree(
    autojump_clock, mock_clock_server, monkeypatch
):
    server = mock_clock_server()
    monkeypatch.setattr(JobActor, "_conclude", raising(KeyError()))

    result = await server.foreground(fake_run(1, perform=lease))
    await trio.sleep(1)

    assert result["error"]["code"] == "job_failed"
    assert [*(await server.states()).values()] == ["failed"]
    for slot in server.store.trees.iterdir():
        assert not FileLock.is_held(slot / "lock")
        assert not (slot / "owner").is_symlink()


async def test_a_job_actor_that_crashes_early_leaves_nobody_waiting(
    autojump_clock, mock_clock_server, monkeypatch
):
    server = mock_clock_server()
    monkeypatch.setattr(JobActor, "_perform", raising(KeyError()))

    with trio.fail_after(60), pytest.raises(Failure, match="crashed"):
        await server.start(fake_run())

    assert "running" not in (await server.states()).values()


async def test_a_crash_in_syncing_with_the_store_harms_no_job(
    autojump_clock, mock_clock_server, monkeypatch
):
    monkeypatch.setattr(
        JobFolder, "read_corrections", mock.Mock(side_effect=[KeyError, *[{}] * 99])
    )

    assert (await mock_clock_server().foreground(fake_run(1)))["ok"]


async def test_saving_is_shielded_from_a_cancel_a_deadline_and_a_shutdown(
    autojump_clock, mock_clock_server
):
    async def save_slowly(*_):
        await trio.sleep(5)
        saved.append(True)

    server, other, saved = mock_clock_server(), mock_clock_server(), []
    job_id = await server.start(fake_run(99, conclude=save_slowly), "kept", timeout_seconds=10)
    await trio.sleep(11)

    with trio.move_on_after(1):
        await server.call("job_cancel", job_id=job_id)
    await server.close()

    result = await other.result(job_id)
    assert (saved, result["error"]["code"], result["summary"]) == ([True], "job_timeout", "kept")


async def test_saving_is_shielded_from_the_end_of_the_whole_process(
    autojump_clock, mock_clock_server
):
    other = mock_clock_server()
    server = MockClockServer(other.top)

    async def front():
        await server.start(fake_run(99, conclude=lambda *_: trio.sleep(5)), "kept")
        await trio.sleep_forever()

    with trio.move_on_after(1):
        await supervise(server.services, front)

    [job_id] = await other.states()
    assert (await other.result(job_id))["summary"] == "kept"


@pytest.mark.parametrize("actor", ["jobs", "status", "rate_limit"])
async def test_a_service_actor_that_crashes_harms_no_job(autojump_clock, mock_clock_server, actor):
    server = mock_clock_server()
    background = await server.start(fake_run(5))

    async def crash():
        await trio.sleep(1)
        for _ in range(20):
            with pytest.raises(Failure, match="crashed"):
                await getattr(server.services, actor).ask(Message())

    waited, _ = await together(lambda: server.foreground(fake_run(5)), crash)

    assert waited["ok"]
    assert (await server.result(background, wait_seconds=1))["ok"]


async def test_a_failure_to_tidy_harms_no_job(
    autojump_clock, mock_clock_server, monkeypatch, caplog
):
    server = mock_clock_server()
    monkeypatch.setattr(Archive, "recover_and_evict", raising(KeyError()))

    assert [(await server.foreground(fake_run(1)))["ok"] for _ in range(2)] == [True, True]
    assert "cleaning up the store failed" in caplog.text


async def test_background_jobs_outlive_a_front_that_crashes(autojump_clock, mock_clock_server):
    other = mock_clock_server()
    server = MockClockServer(other.top)

    async def front():
        await server.start(fake_run(5))
        raise KeyError

    with pytest.raises(KeyError):
        await supervise(server.services, front)

    assert [*(await other.states()).values()] == ["done"]


async def test_a_result_that_the_disk_refuses_is_served_from_memory(
    autojump_clock, mock_clock_server, full_disk
):
    server, other = mock_clock_server(), mock_clock_server()
    job_id = await server.finish("kept")

    assert "not on disk yet" in (await server.status(job_id))["cleanup_warnings"][0]
    assert (await server.result(job_id))["summary"] == "kept"
    assert (await other.status(job_id))["status"] == "running"
    full_disk.clear()
    assert (await other.result(job_id, wait_seconds=9))["summary"] == "kept"
    assert (await server.status(job_id))["cleanup_warnings"] == []


async def test_an_unread_result_keeps_the_process_until_the_disk_takes_it(
    autojump_clock, mock_clock_server, full_disk
):
    server, other = mock_clock_server(), mock_clock_server()
    job_id = await server.finish("kept")
    server.front_ends.set()
    await trio.sleep(30)

    assert not server.exited.is_set()
    full_disk.clear()
    await server.exited.wait()
    assert (await other.result(job_id))["summary"] == "kept"


@pytest.mark.parametrize(
    ("why", "seconds"), [("read", 0), ("signal", 0), ("unread", PATIENCE_SECONDS)]
)
async def test_a_disk_that_stays_full_does_not_keep_the_process(
    autojump_clock, mock_clock_server, full_disk, caplog, why, seconds
):
    server = mock_clock_server()
    job_id = await server.finish()
    if why == "read":
        await server.call("job_consume_result", job_id=job_id)
    await server.services.jobs.ask(Shutdown(everything=why == "signal"))
    server.front_ends.set()
    await server.exited.wait()

    assert trio.current_time() == pytest.approx(seconds, abs=5)
    assert "not on disk yet" in caplog.text


@pytest.mark.parametrize(
    ("path", "number", "code"),
    [
        ("repo/node_modules/.bin", errno.EACCES, "worktree_error"),
        ("state/cic/jobs/x", errno.EACCES, "store_unavailable"),
        ("state", errno.EROFS, "store_unavailable"),
    ],
)
async def test_the_store_is_blamed_only_for_its_own_files(
    autojump_clock, mock_clock_server, monkeypatch, path, number, code
):
    server = mock_clock_server()
    error = OSError(number, "Refused", bytes(server.top / path))
    monkeypatch.setattr(Pool, "lease", mock.Mock(side_effect=error))

    for hook in (raising(error), lease):  # In the job itself, and in an actor that it asks.
        result = await server.foreground(fake_run(perform=hook))
        assert (result["error"]["code"], path in result["error"]["message"]) == (code, True)
