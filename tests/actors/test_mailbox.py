import errno
from dataclasses import dataclass

import pytest
import trio

from cic.actors.mailbox import Gone, Mailbox, Message
from cic.base.memo import Memo
from cic.base.tasks import together
from cic.contract.errors import Failure


@dataclass(frozen=True)
class Count(Message):
    after: float = 0
    error: Exception | None = None
    shielded: bool = False


class Counter:
    def __init__(self):
        self.count = 0

    async def handle(self, message):
        with trio.CancelScope(shield=message.shielded):
            await trio.sleep(message.after)
        if message.error:
            raise message.error
        self.count += 1
        return self.count


@pytest.fixture
async def mailbox(nursery):
    made = Mailbox("Counter")
    nursery.start_soon(made.serve, Counter().handle)
    return made


async def outcome(mailbox, message):
    try:
        return await mailbox.ask(message)
    except Failure as failure:
        return failure.error.code


async def test_a_slow_request_holds_up_no_other(autojump_clock, mailbox):
    assert await together(lambda: mailbox.ask(Count(9)), lambda: mailbox.ask(Count(1))) == [2, 1]


async def test_cancelling_an_ask_cancels_its_handler(autojump_clock, mailbox):
    with trio.move_on_after(1):
        await mailbox.ask(Count(5))

    assert await mailbox.ask(Count(10)) == 1


async def test_a_reply_that_was_finished_despite_the_cancel_arrives(autojump_clock, mailbox):
    with trio.move_on_after(1):
        reply = await mailbox.ask(Count(5, shielded=True))

    assert reply == 1


async def test_expected_errors_reach_the_asker(autojump_clock, mailbox):
    await mailbox.ask(Count())
    errors = Failure("job_not_found", "x"), OSError(errno.ENOSPC, "full")

    codes = [await outcome(mailbox, Count(error=error)) for error in errors]

    assert codes == ["job_not_found", "store_unavailable"]
    assert await mailbox.ask(Count()) == 2


async def test_a_crash_fails_one_request_however_often_it_comes(autojump_clock, mailbox, caplog):
    crashes = [lambda: outcome(mailbox, Count(1, KeyError()))] * 50

    replies = await together(lambda: outcome(mailbox, Count(5)), *crashes)

    assert replies == [1, *["internal_error"] * 50]
    assert "Counter failed on Count" in caplog.text


async def test_a_closed_mailbox_leaves_nobody_waiting(autojump_clock, mailbox):
    mailbox.close()

    with pytest.raises(Gone):
        await mailbox.ask(Count())


async def test_a_memo_shares_one_computation_until_it_is_old_and_forgets_failures(autojump_clock):
    memo, counter = Memo(10), Counter()

    def get(key="k", error=None):
        return memo.get(key, lambda: counter.handle(Count(1, error)))

    with pytest.raises(KeyError):
        await get(error=KeyError())
    assert await together(get, get, get) == [1, 1, 1]
    await trio.sleep(10)
    assert await get() == 2


async def test_a_memo_is_bounded(autojump_clock):
    memo, counter = Memo(), Counter()
    for key in (*range(100), 99, 0):
        await memo.get(key, lambda: counter.handle(Count()))

    assert counter.count == 101
