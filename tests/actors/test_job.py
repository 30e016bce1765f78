"""One job's life: deadlines, waits, progress, cancels and queueing."""

import time
from functools import partial
from itertools import pairwise

import pytest
import trio

from cic.actors.dispatch import MAX_WAITING
from cic.actors.job import Shutdown
from cic.base.tasks import together
from cic.contract.errors import Failure
from cic.jobs.baseline import Baseline
from cic.jobs.recovery import store_ending
from cic.tools.jobs import HEARTBEAT_SECONDS
from tests.support.mock_clock import THREAD, fake_run, raising, with_thread


async def test_polling_backs_off_with_age_and_never_points_past_the_deadline(
    autojump_clock, mock_clock_server
):
    server, other = mock_clock_server(), mock_clock_server()
    job_id, delays = await server.start(fake_run(1000), timeout_seconds=40), []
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


async def test_a_timeout_says_how_to_continue(autojump_clock, mock_clock_server):
    server, kind = mock_clock_server(), fake_run(1000, perform=with_thread)

    waited = await server.foreground(kind, timeout_seconds=1)
    behind = await server.result(await server.start(kind, timeout_seconds=1), wait_seconds=99)

    assert (waited["error"]["code"], behind["error"]["code"]) == ("timeout", "job_timeout")
    assert waited["meta"]["elapsed_ms"] == 10_000
    assert waited["error"]["repair"]["arguments"] == {"follow_up": waited["meta"]["job_id"]}
    assert behind["error"]["repair"]["tool"] == "codex_consult_async"


@pytest.mark.parametrize(("is_own", "latency"), [(True, 0), (False, 0.11)])
@pytest.mark.parametrize("with_progress", [False, True])
async def test_a_wait_ends_with_the_job(
    autojump_clock, mock_clock_server, is_own, latency, with_progress
):
    server = mock_clock_server()
    waiter = server if is_own else mock_clock_server()
    job_id = await server.start(fake_run(12.34), "the answer")
    progress = (lambda _: trio.sleep(0)) if with_progress else None

    result = await waiter.result(job_id, wait_seconds=600, progress=progress)

    assert result["summary"] == "the answer"
    assert 12.34 <= trio.current_time() <= 12.34 + latency


async def test_giving_up_a_wait_never_cancels_the_job(autojump_clock, mock_clock_server):
    server, other = mock_clock_server(), mock_clock_server()
    job_id = await server.start(fake_run(20))

    for waiter in (server, other):
        assert (await waiter.result(job_id, wait_seconds=2))["error"]["code"] == "job_running"
        with trio.move_on_after(2) as given_up:
            await waiter.status(job_id, wait_seconds=600)
        assert given_up.cancelled_caught

    assert trio.current_time() == pytest.approx(8)
    assert (await server.status(job_id, wait_seconds=600))["status"] == "done"


@pytest.mark.parametrize("is_own", [True, False])
async def test_progress_follows_the_activity_with_a_heartbeat_and_no_flood(
    autojump_clock, mock_clock_server, is_own
):
    async def chatter_then_silence(_, job):
        for number in range(200):
            job.progress.enter("working", f"step {number}")
            await trio.sleep(0.01)
        job.progress.enter("verifying", "make   test\n" + "x " * 500)

    async def note(message):
        sent.append((trio.current_time(), message))

    server, sent = mock_clock_server(), []
    job_id = await server.start(fake_run(45, perform=chatter_then_silence))
    await (server if is_own else mock_clock_server()).status(
        job_id, wait_seconds=600, progress=note
    )

    gaps = [later[0] - earlier[0] for earlier, later in pairwise(sent)]
    assert 0.19 < min(gaps) < max(gaps) < HEARTBEAT_SECONDS + 1
    assert len({message for _, message in sent if "step" in message}) >= 6
    assert sent[-1][0] > 40
    assert sent[-1][1].startswith("verifying: make test x x")
    assert len(sent[-1][1]) < 200


async def test_a_secret_at_the_edge_of_a_long_step_does_not_show(autojump_clock, mock_clock_server):
    token = "ghp_" + "a1B2c3" * 6

    async def show(_, job):
        job.progress.enter("working", "echo" + " " * 1985 + token)

    server = mock_clock_server()
    status = await server.status(await server.start(fake_run(9, perform=show)), wait_seconds=1)

    assert status["activity"]["current"].startswith("echo")
    assert "a1B2" not in status["activity"]["current"]


async def test_jobs_past_the_limit_queue_in_order_and_their_deadline_starts_with_the_slot(
    autojump_clock, mock_clock_server
):
    server, other = mock_clock_server(max_parallel=1), mock_clock_server()
    first, dropped, last = [await server.start(fake_run(8), timeout_seconds=10) for _ in range(3)]
    overdue = await server.start(fake_run(99), timeout_seconds=10)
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


async def test_a_full_queue_refuses_at_once_and_leaves_no_record(autojump_clock, mock_clock_server):
    server = mock_clock_server(max_parallel=2)
    started = [await server.start(fake_run(99)) for _ in range(2 + MAX_WAITING)]

    refusal = await server.call("consult_async", question="q")

    assert (refusal["error"]["code"], refusal["error"]["temporary"]) == ("too_many_jobs", True)
    assert trio.current_time() == 0
    assert set(await server.states()) == set(started)
    await server.call("job_cancel", job_id=started[-1])
    await trio.sleep(0.01)
    assert await server.start(fake_run(99))


async def test_a_refused_request_leaves_no_job(autojump_clock, mock_clock_server):
    server = mock_clock_server()

    with pytest.raises(Failure, match="no such ref"):
        await server.start(fake_run(prepare=raising(Failure("invalid_base", "no such ref"))))

    assert not [*server.store.jobs.iterdir(), *(server.store.root / "drafts").iterdir()]


@pytest.mark.parametrize("is_own", [True, False])
@pytest.mark.parametrize(
    ("at", "expected"),
    [(1, "cancelled"), (3, "cancelled"), (4.95, None), (5, None), (6, "done"), (9, "done")],
    ids=["preparing", "working", "nearly over", "just over", "saving", "finished"],
)
async def test_cancels_at_any_phase_agree_on_one_final_state(
    autojump_clock, mock_clock_server, nursery, is_own, at, expected
):
    server, other = mock_clock_server(), mock_clock_server()
    kind = fake_run(3, prepare=lambda *_: trio.sleep(2), conclude=lambda *_: trio.sleep(2))

    async def submit():
        try:
            await server.start(kind)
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
async def test_abandoning_a_foreground_call_cancels_its_job(autojump_clock, mock_clock_server, at):
    server = mock_clock_server()

    with trio.move_on_after(at):
        await server.foreground(fake_run(99, prepare=lambda *_: trio.sleep(2)))
    await trio.sleep(0.01)

    assert [*(await server.states()).values()] == ["cancelled"]


async def test_without_its_front_a_server_finishes_background_jobs_only(
    autojump_clock, mock_clock_server, nursery
):
    server, other = mock_clock_server(max_parallel=2), mock_clock_server()
    nursery.start_soon(server.foreground, fake_run(99))
    await trio.sleep(1)
    background = [await server.start(fake_run(5)) for _ in range(3)]

    server.front_ends.set()
    await server.exited.wait()

    assert trio.current_time() == pytest.approx(11)
    states = await other.states()
    assert [states.pop(job) for job in background] == ["done"] * 3
    assert [*states.values()] == ["cancelled"]


async def test_no_job_starts_once_the_server_is_closing(autojump_clock, mock_clock_server):
    server = mock_clock_server()
    await server.services.jobs.ask(Shutdown(everything=True))

    assert (await server.call("consult_async", question="q"))["error"]["code"] == "job_cancelled"
    assert await server.states() == {}


async def test_a_thread_is_continued_by_one_job_at_a_time(autojump_clock, mock_clock_server):
    server, other = mock_clock_server(), mock_clock_server()
    threadless = await server.finish()
    first = await server.start(fake_run(1, perform=with_thread))

    async def refusal(job_id):
        return (await other.call("consult", question="q", follow_up=job_id))["error"]["code"]

    assert await refusal(first) == "job_running"
    await trio.sleep(2)
    second = await server.start(fake_run(5), follow_up=first)
    assert await refusal(first) == "thread_busy"
    assert await refusal(threadless) == "follow_up_unavailable"
    await server.status(second, wait_seconds=9)
    assert (await other.foreground(fake_run(), follow_up=second))["meta"]["session_id"] == THREAD


async def test_edits_are_found_past_a_follow_up_that_is_gone(autojump_clock, mock_clock_server):
    async def edit(work, job):
        await with_thread(work, job)
        Baseline(root="/", tree="a", result="b", filters=[], dependencies=[]).save(work.env.folder)

    async def note(work, _):
        found.append(work.env.edits_from.job_id)

    server, found = mock_clock_server(), []
    chain = [(await server.foreground(fake_run(perform=edit)))["meta"]["job_id"]]
    for _ in range(3):
        result = await server.foreground(fake_run(perform=note), follow_up=chain[-1])
        if len(chain) > 1:
            await server.call("job_consume_result", job_id=chain[-1])
        chain.append(result["meta"]["job_id"])

    assert found == [chain[0]] * 3


def test_the_owner_never_says_running_once_another_server_has_said_done(
    in_process_server, monkeypatch
):
    def store_slowly(*arguments):
        store_ending(*arguments)
        time.sleep(0.5)

    monkeypatch.setattr("cic.actors.job.store_ending", store_slowly)
    owner, other = in_process_server(), in_process_server()
    job_id = owner.call("codex_review_changes_async")["job_id"]

    assert other.call("codex_job_status", job_id=job_id, wait_seconds=30)["status"] == "done"
    assert owner.call("codex_job_result", job_id=job_id)["ok"]


async def test_a_call_with_no_timeout_leaves_its_job_running_in_the_background(
    autojump_clock, mock_clock_server
):
    server, other = mock_clock_server(), mock_clock_server()

    reply = await server.foreground(fake_run(900))
    server.front_ends.set()

    assert (reply["error"]["code"], trio.current_time()) == ("job_running", 180)
    assert (await other.result(reply["meta"]["job_id"], wait_seconds=1800))["ok"]


async def test_a_foreground_job_that_waits_for_quota_does_not_hold_its_call(
    autojump_clock, mock_clock_server
):
    async def wait(_, job):
        with job._slots.given_up():
            await trio.sleep(7200)

    server = mock_clock_server()

    reply = await server.foreground(fake_run(perform=wait), timeout_seconds=60, wait_for_quota=True)

    assert (reply["error"]["code"], trio.current_time()) == ("job_running", 75)
