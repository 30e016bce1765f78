"""One job's life: deadlines, waits, progress, cancels and queueing."""

import time
from functools import partial
from itertools import pairwise

import pytest
import trio

from cic.actors.dispatch import MAX_WAITING, Close
from cic.actors.salvage import store_ending
from cic.base.tasks import together
from cic.contract.errors import Failure
from cic.runs.delegate.edits import Baseline
from cic.tools.jobs import HEARTBEAT_SECONDS
from tests.support.studio import pretend, raising

THREAD = "01234567-89ab-cdef-0123-456789abcdef"


async def with_thread(work, _):
    work.meta.session_id = THREAD


async def test_polling_backs_off_with_age_and_never_points_past_the_deadline(
    autojump_clock, studio
):
    server, other = studio(), studio()
    job_id, delays = await server.start(pretend(1000), timeout_seconds=40), []
    while (status := await server.status(job_id))["status"] == "running" and len(delays) < 7:
        delays.append(status["poll_after_ms"])
        assert (await server.result(job_id))["error"]["retry_after_ms"] == delays[-1]
        assert (await other.status(job_id))["poll_after_ms"] == pytest.approx(delays[-1], abs=1)
        await trio.sleep(delays[-1] / 1000)

    assert delays == [1000, 1000, 2000, 4000, 8000, 10_000, 10_000]
    assert status["poll_after_ms"] == 4000
    status = await server.status(job_id, wait_seconds=100)
    assert (status["status"], status["elapsed_ms"]) == ("timeout", 40_000)
    assert (status["poll_after_ms"], status["result_available"]) == (1000, False)


async def test_a_timeout_says_how_to_continue(autojump_clock, studio):
    server, tier = studio(), pretend(1000, perform=with_thread)

    waited = await server.foreground(tier, timeout_seconds=1)
    behind = await server.result(await server.start(tier, timeout_seconds=1), wait_seconds=99)

    assert (waited["error"]["code"], behind["error"]["code"]) == ("timeout", "job_timeout")
    assert waited["meta"]["elapsed_ms"] == 10_000
    assert waited["error"]["repair"]["arguments"] == {"follow_up": waited["meta"]["job_id"]}
    assert behind["error"]["repair"]["tool"] == "codex_consult_async"


@pytest.mark.parametrize(("is_own", "latency"), [(True, 0), (False, 0.11)])
@pytest.mark.parametrize("with_progress", [False, True])
async def test_a_wait_ends_with_the_job(autojump_clock, studio, is_own, latency, with_progress):
    server = studio()
    waiter = server if is_own else studio()
    job_id = await server.start(pretend(12.34), "the answer")
    progress = (lambda _: trio.sleep(0)) if with_progress else None

    result = await waiter.result(job_id, wait_seconds=600, progress=progress)

    assert result["summary"] == "the answer"
    assert 12.34 <= trio.current_time() <= 12.34 + latency


async def test_giving_up_a_wait_never_cancels_the_job(autojump_clock, studio):
    server, other = studio(), studio()
    job_id = await server.start(pretend(20))

    for waiter in (server, other):
        assert (await waiter.result(job_id, wait_seconds=2))["error"]["code"] == "job_running"
        with trio.move_on_after(2) as given_up:
            await waiter.status(job_id, wait_seconds=600)
        assert given_up.cancelled_caught

    assert trio.current_time() == pytest.approx(8)
    assert (await server.status(job_id, wait_seconds=600))["status"] == "done"


@pytest.mark.parametrize("is_own", [True, False])
async def test_progress_follows_the_activity_with_a_heartbeat_and_no_flood(
    autojump_clock, studio, is_own
):
    async def chatter_then_silence(_, stage):
        for number in range(200):
            stage.enter("working", f"step {number}")
            await trio.sleep(0.01)
        stage.enter("verifying", "make   test\n" + "x " * 500)

    async def note(message):
        sent.append((trio.current_time(), message))

    server, sent = studio(), []
    job_id = await server.start(pretend(45, perform=chatter_then_silence))
    await (server if is_own else studio()).status(job_id, wait_seconds=600, progress=note)

    gaps = [later[0] - earlier[0] for earlier, later in pairwise(sent)]
    assert 0.19 < min(gaps) < max(gaps) < HEARTBEAT_SECONDS + 1
    assert len({message for _, message in sent if "step" in message}) >= 6
    assert sent[-1][0] > 40
    assert sent[-1][1].startswith("verifying: make test x x")
    assert len(sent[-1][1]) < 200


async def test_a_secret_at_the_edge_of_a_long_step_does_not_show(autojump_clock, studio):
    token = "ghp_" + "a1B2c3" * 6

    async def show(_, stage):
        stage.enter("working", "echo" + " " * 1985 + token)

    server = studio()
    status = await server.status(await server.start(pretend(9, perform=show)), wait_seconds=1)

    assert status["activity"]["current"].startswith("echo")
    assert "a1B2" not in status["activity"]["current"]


async def test_jobs_past_the_limit_queue_in_order_and_their_deadline_starts_with_the_slot(
    autojump_clock, studio
):
    server, other = studio(max_parallel=1), studio()
    first, dropped, last = [await server.start(pretend(8), timeout_seconds=10) for _ in range(3)]
    overdue = await server.start(pretend(99), timeout_seconds=10)
    await trio.sleep(1)

    for viewer in (server, other):
        status = await viewer.status(last)
        assert (status["status"], status["activity"]["phase"]) == ("running", "queued")
    assert (await other.call("job_cancel", job_id=dropped))["status"] == "cancelled"
    assert (await server.status(first))["activity"]["phase"] == "working"

    ends = [await server.status(job, wait_seconds=99) for job in (first, last, overdue)]
    assert [(end["status"], end["elapsed_ms"]) for end in ends] == [
        ("done", 8000),
        ("done", 16_000),
        ("timeout", 26_000),
    ]


async def test_a_full_queue_refuses_at_once_and_leaves_no_record(autojump_clock, studio):
    server = studio(max_parallel=2)
    started = [await server.start(pretend(99)) for _ in range(2 + MAX_WAITING)]

    refusal = await server.call("consult_async", question="q")

    assert (refusal["error"]["code"], refusal["error"]["temporary"]) == ("too_many_jobs", True)
    assert trio.current_time() == 0
    assert set(await server.states()) == set(started)
    await server.call("job_cancel", job_id=started[-1])
    await trio.sleep(0.01)
    assert await server.start(pretend(99))


async def test_a_refused_request_leaves_no_job(autojump_clock, studio):
    server = studio()

    with pytest.raises(Failure, match="no such ref"):
        await server.start(pretend(prepare=raising(Failure("invalid_base", "no such ref"))))

    assert not [*server.store.jobs.iterdir(), *(server.store.root / "drafts").iterdir()]


@pytest.mark.parametrize("is_own", [True, False])
@pytest.mark.parametrize(
    ("at", "expected"),
    [(1, "cancelled"), (3, "cancelled"), (4.95, None), (5, None), (6, "done"), (9, "done")],
    ids=["preparing", "working", "nearly over", "just over", "saving", "finished"],
)
async def test_cancels_at_any_phase_agree_on_one_final_state(
    autojump_clock, studio, nursery, is_own, at, expected
):
    server, other = studio(), studio()
    tier = pretend(3, prepare=lambda *_: trio.sleep(2), conclude=lambda *_: trio.sleep(2))

    async def submit():
        try:
            await server.start(tier)
        except Failure as failure:
            assert (at, failure.error.code) == (1, "job_cancelled")  # noqa: PT017

    nursery.start_soon(submit)
    await trio.sleep(at)
    [job_id] = await server.states()
    cancel = partial((server if is_own else other).call, "job_cancel", job_id=job_id)

    replies = [*await together(cancel, cancel), await cancel(), await other.status(job_id)]

    [state] = {reply["status"] for reply in replies}
    assert state in ([expected] if expected else ["cancelled", "done"])
    assert (await other.result(job_id))["ok"] == (state == "done")


@pytest.mark.parametrize("at", [1, 3], ids=["preparing", "working"])
async def test_abandoning_a_foreground_call_cancels_its_job(autojump_clock, studio, at):
    server = studio()

    with trio.move_on_after(at):
        await server.foreground(pretend(99, prepare=lambda *_: trio.sleep(2)))
    await trio.sleep(0.01)

    assert [*(await server.states()).values()] == ["cancelled"]


async def test_without_its_front_a_server_finishes_background_jobs_only(
    autojump_clock, studio, nursery
):
    server, other = studio(max_parallel=2), studio()
    nursery.start_soon(server.foreground, pretend(99))
    await trio.sleep(1)
    background = [await server.start(pretend(5)) for _ in range(3)]

    server.front_ends.set()
    await server.exited.wait()

    assert trio.current_time() == pytest.approx(11)
    states = await other.states()
    assert [states.pop(job) for job in background] == ["done"] * 3
    assert [*states.values()] == ["cancelled"]


async def test_no_job_starts_once_the_server_is_closing(autojump_clock, studio):
    server = studio()
    await server.services.jobs.ask(Close(everything=True))

    assert (await server.call("consult_async", question="q"))["error"]["code"] == "job_cancelled"
    assert await server.states() == {}


async def test_a_thread_is_continued_by_one_job_at_a_time(autojump_clock, studio):
    server, other = studio(), studio()
    threadless = await server.finish()
    first = await server.start(pretend(1, perform=with_thread))

    async def refusal(job_id):
        return (await other.call("consult", question="q", follow_up=job_id))["error"]["code"]

    assert await refusal(first) == "job_running"
    await trio.sleep(2)
    second = await server.start(pretend(5), follow_up=first)
    assert await refusal(first) == "thread_busy"
    assert await refusal(threadless) == "follow_up_unavailable"
    await server.status(second, wait_seconds=9)
    assert (await other.foreground(pretend(), follow_up=second))["meta"]["session_id"] == THREAD


async def test_edits_are_found_past_a_follow_up_that_is_gone(autojump_clock, studio):
    async def edit(work, stage):
        await with_thread(work, stage)
        Baseline(root="/", tree="a", result="b", filters=[], dependencies=[]).save(work.site.folder)

    async def note(work, _):
        found.append(work.site.follows.job_id)

    server, found = studio(), []
    chain = [(await server.foreground(pretend(perform=edit)))["meta"]["job_id"]]
    for _ in range(3):
        result = await server.foreground(pretend(perform=note), follow_up=chain[-1])
        if len(chain) > 1:
            await server.call("job_consume_result", job_id=chain[-1])
        chain.append(result["meta"]["job_id"])

    assert found == [chain[0]] * 3


def test_the_owner_never_says_running_once_another_server_has_said_done(local, monkeypatch):
    def store_slowly(*arguments):
        store_ending(*arguments)
        time.sleep(0.5)

    monkeypatch.setattr("cic.actors.job.store_ending", store_slowly)
    owner, other = local(), local()
    job_id = owner.call("codex_review_changes_async")["job_id"]

    assert other.call("codex_job_status", job_id=job_id, wait_seconds=30)["status"] == "done"
    assert owner.call("codex_job_result", job_id=job_id)["ok"]
