"""Crashes inside the process, and a disk that refuses a result."""

import errno

import pytest
import trio

from cic.actors import job
from cic.actors.archive import Archive
from cic.actors.dispatch import Close
from cic.actors.job import PATIENCE_SECONDS, JobActor
from cic.actors.mailbox import Message
from cic.actors.supervisor import MAX_RESTARTS, supervise
from cic.actors.worktree import LeaseTree
from cic.base.files import FileLock
from cic.base.tasks import together
from cic.contract.errors import Failure
from cic.store.folder import JobFolder
from tests.support.studio import Studio, pretend, raising


async def lease(work, stage):
    work.meta.tier = "propose"
    stage.held = await stage._services.worktrees.ask(
        LeaseTree(work.site.cwd, work.site.folder.path)
    )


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
async def test_a_tier_that_raises_fails_its_own_job_alone(autojump_clock, studio, step):
    server = studio()
    bystander = await server.start(pretend(5))

    result = await server.foreground(pretend(1, **{step: raising(KeyError("private"))}))

    assert result["error"]["code"] == "job_failed"
    assert "private" not in str(result)
    assert (await server.status(result["meta"]["job_id"]))["status"] == "failed"
    assert (await server.result(bystander, wait_seconds=9))["ok"]


async def test_a_job_stays_cancelled_if_saving_its_work_fails_too(autojump_clock, studio):
    server, full = studio(), OSError(errno.ENOSPC, "No space left on device")
    job_id = await server.start(pretend(99, perform=lease, conclude=raising(full)))
    await trio.sleep(1)

    status = await server.call("job_cancel", job_id=job_id)

    assert status["status"] == "cancelled"
    assert "scratch tree" in status["cleanup_warnings"][0]
    assert "No space left" in (await server.result(job_id))["error"]["message"]


async def test_a_job_actor_that_crashes_frees_its_lock_and_its_tree(
    autojump_clock, studio, monkeypatch
):
    server = studio()
    monkeypatch.setattr(job, "conclude", lambda *_, **__: 1 / 0)

    result = await server.foreground(pretend(1, perform=lease))
    await trio.sleep(1)

    assert result["error"]["code"] == "job_failed"
    assert [*(await server.states()).values()] == ["failed"]
    for slot in server.store.trees.iterdir():
        assert not FileLock.is_held(slot / "lock")
        assert not (slot / "owner").is_symlink()


@pytest.mark.parametrize("method", ["_attempt", "_keep_in_touch"])
async def test_a_job_actor_that_crashes_early_leaves_nobody_waiting(
    autojump_clock, studio, monkeypatch, method
):
    server = studio()
    monkeypatch.setattr(JobActor, method, raising(KeyError()))

    with trio.fail_after(60), pytest.raises(Failure, match="JobActor has stopped"):
        await server.start(pretend(prepare=lambda *_: trio.sleep(1)))

    await trio.sleep(1)
    assert [*(await server.states()).values()] == ["failed"]


@pytest.mark.parametrize("actor", ["jobs", "status", "rate_limit"])
async def test_a_service_actor_that_crashes_harms_no_job(autojump_clock, studio, actor):
    server = studio()
    background = await server.start(pretend(5))

    async def crash():
        await trio.sleep(1)
        with pytest.raises(Failure, match="crashed"):
            await getattr(server.services, actor).ask(Message())

    waited, _ = await together(lambda: server.foreground(pretend(5)), crash)

    assert waited["ok"]
    assert (await server.result(background, wait_seconds=1))["ok"]


async def test_a_failure_to_tidy_harms_no_job(autojump_clock, studio, monkeypatch, caplog):
    server = studio()
    monkeypatch.setattr(Archive, "survey", raising(KeyError()))

    assert [(await server.foreground(pretend(1)))["ok"] for _ in range(2)] == [True, True]
    assert "tidying the store failed" in caplog.text


async def test_too_many_crashes_end_the_process_without_a_hang(autojump_clock, studio):
    other = studio()
    server = Studio(other.top)

    async def crash():
        await trio.sleep(1)
        for _ in range(MAX_RESTARTS + 1):
            with pytest.raises(Failure):
                await server.services.jobs.ask(Message())

    async def front():
        await server.start(pretend(99))
        await together(lambda: server.foreground(pretend(99)), crash)

    with pytest.RaisesGroup(TypeError, flatten_subgroups=True):
        await supervise(server.services, front)

    assert trio.current_time() < 2
    assert [*(await other.states()).values()] == ["failed", "failed"]


async def test_background_jobs_outlive_a_front_that_crashes(autojump_clock, studio):
    other = studio()
    server = Studio(other.top)

    async def front():
        await server.start(pretend(5))
        raise KeyError

    with pytest.raises(KeyError):
        await supervise(server.services, front)

    assert [*(await other.states()).values()] == ["done"]


async def test_a_result_that_the_disk_refuses_is_served_from_memory(
    autojump_clock, studio, full_disk
):
    server, other = studio(), studio()
    job_id = await server.finish("kept")

    assert "not on disk yet" in (await server.status(job_id))["cleanup_warnings"][0]
    assert (await server.result(job_id))["summary"] == "kept"
    assert (await other.status(job_id))["status"] == "running"
    full_disk.clear()
    assert (await other.result(job_id, wait_seconds=9))["summary"] == "kept"
    assert (await server.status(job_id))["cleanup_warnings"] == []


async def test_an_unread_result_keeps_the_process_until_the_disk_takes_it(
    autojump_clock, studio, full_disk
):
    server, other = studio(), studio()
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
    autojump_clock, studio, full_disk, caplog, why, seconds
):
    server = studio()
    job_id = await server.finish()
    if why == "read":
        await server.call("job_consume_result", job_id=job_id)
    await server.services.jobs.ask(Close(everything=why == "signal"))
    server.front_ends.set()
    await server.exited.wait()

    assert trio.current_time() == pytest.approx(seconds, abs=5)
    assert "not on disk yet" in caplog.text
