"""The limiter counts codex processes, and a deadline runs only while its job holds a slot."""

from functools import partial

import pytest
import trio

from cic.base.tasks import together
from cic.jobs.slots import Slots


async def use(slots, seconds):
    async with slots.take(lambda: None):
        await trio.sleep(seconds)


@pytest.mark.parametrize(("limit", "took"), [(1, 12), (2, 8), (3, 4)])
async def test_passes_share_any_number_of_slots(autojump_clock, limit, took):
    limiter = trio.CapacityLimiter(limit)
    slots = Slots(limiter, 100)

    await together(*[partial(use, slots, 4)] * 3)

    assert (trio.current_time(), limiter.borrowed_tokens) == (took, 1)
    assert slots.seconds_left == 100 - took


async def test_a_job_keeps_its_slot_between_turns(autojump_clock, nursery):
    limiter = trio.CapacityLimiter(1)
    slots = Slots(limiter, 100)
    await use(slots, 1)
    nursery.start_soon(use, Slots(limiter, 100), 50)
    await trio.sleep(1)

    await use(slots, 1)

    assert trio.current_time() == 3


async def test_the_deadline_is_paused_while_every_pass_waits(autojump_clock):
    limiter = trio.CapacityLimiter(2)
    slots = Slots(limiter, 10)

    async def hit_a_limit():
        await use(slots, 1)
        with slots.given_up():
            await trio.sleep(999)
            assert limiter.borrowed_tokens == 0
        await use(slots, 99)

    with slots.scope:
        await together(hit_a_limit, partial(use, slots, 4))

    assert trio.current_time() == 1000 + 6
