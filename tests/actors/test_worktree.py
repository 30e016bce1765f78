"""Leasing, resetting and trimming scratch trees."""

import pytest
import trio

from cic.actors.mailbox import Mailbox
from cic.actors.worktree import LeaseTree, ReturnTree, TrimPool, WorktreeActor
from cic.base.files import FileLock
from cic.base.tasks import together
from cic.contract.errors import Failure
from cic.scratch.pool import Pool


@pytest.fixture
async def pool(tmp_path):
    (tmp_path / "pool").mkdir()
    (tmp_path / "job").mkdir()
    return Pool(tmp_path / "pool")


@pytest.fixture
async def actor(nursery, pool):
    mailbox = Mailbox("WorktreeActor")
    nursery.start_soon(mailbox.serve, WorktreeActor(pool).handle)
    return mailbox


@pytest.fixture
async def lease(actor, tmp_path):
    held = []

    async def ask():
        held.append(await actor.ask(LeaseTree(tmp_path / "repo", tmp_path / "job")))
        return held[-1]

    yield ask
    for one in held:
        one.lock.release()


async def test_leases_at_once_get_different_trees(lease):
    assert len({one.scratch for one in await together(*[lease] * 5)}) == 5


async def test_a_tree_stays_reserved_until_its_job_lets_go(actor, pool, lease):
    first = await lease()
    (first.scratch.path / "edits").touch()
    await actor.ask(ReturnTree(first))
    await actor.ask(TrimPool())

    assert (first.scratch.path / "edits").exists()
    assert (await lease()).scratch != first.scratch
    pool.let_go(first.scratch)
    assert (await lease()).scratch == first.scratch


async def test_a_lease_waits_for_the_tree_that_is_being_reset(
    actor, pool, lease, nursery, monkeypatch
):
    first, begun, gate = await lease(), trio.Event(), trio.Event()

    def take_back(_, returned):
        trio.from_thread.run_sync(begun.set)
        trio.from_thread.run(gate.wait)
        returned.lock.release()

    async def open_gate():
        await trio.testing.wait_all_tasks_blocked(0.05)
        gate.set()

    monkeypatch.setattr(Pool, "take_back", take_back)
    pool.let_go(first.scratch)
    nursery.start_soon(actor.ask, ReturnTree(first))
    await begun.wait()

    second, _ = await together(lease, open_gate)

    assert second.scratch == first.scratch


async def test_a_reset_that_crashes_holds_up_no_later_lease(actor, pool, lease, monkeypatch):
    first = await lease()
    monkeypatch.setattr(Pool, "take_back", lambda *_: 1 / 0)

    with first.lock, pytest.raises(Failure, match="crashed"):
        await actor.ask(ReturnTree(first))

    assert not FileLock.is_held(first.scratch.path / "lock")
    with trio.fail_after(30):
        assert await lease()
