"""Ask and reply over a memory channel: the one way that actors talk."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

import trio

from cic.contract.errors import Failure, store_failure

R = TypeVar("R")
_NO_REPLY: Any = object()


class Message(Generic[R]):
    """Base of the frozen dataclasses that actors accept; R is the type of the reply."""


class Gone(Failure):
    """The actor ended before it had answered."""

    def __init__(self, name: str) -> None:
        super().__init__("internal_error", f"{name} has stopped; see the log.")


Handler = Callable[[Message[Any]], Awaitable[Any]]


@dataclass
class _Letter:
    message: Message[Any]
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    answered: trio.Event = field(default_factory=trio.Event)
    reply: Any = _NO_REPLY
    failure: Failure | None = None


class Mailbox:
    def __init__(self, name: str) -> None:
        self.name = name
        # Unbuffered: a letter is either still its sender's, or in hands that will answer it.
        self._send, self._receive = trio.open_memory_channel[_Letter](0)

    async def ask(self, message: Message[R]) -> R:
        """Like a call: cancelling it cancels the handler, and a finished reply is never lost."""
        letter = _Letter(message)
        try:
            await self._send.send(letter)
        except trio.ClosedResourceError:
            raise Gone(self.name) from None
        try:
            await letter.answered.wait()
        except trio.Cancelled:
            letter.scope.cancel()
            with trio.CancelScope(shield=True):
                await letter.answered.wait()
            if letter.reply is _NO_REPLY:
                raise
        if letter.reply is _NO_REPLY:
            raise letter.failure or Gone(self.name)
        return cast(R, letter.reply)

    async def serve(self, handle: Handler) -> None:
        """Answer until closed, each letter in its own task. An unexpected error ends this."""
        async with trio.open_nursery() as nursery:
            with self._send:  # However this ends, nobody is left waiting to be heard.
                async for letter in self._receive:
                    nursery.start_soon(_answer, handle, letter)

    def close(self) -> None:
        self._send.close()


async def _answer(handle: Handler, letter: _Letter) -> None:
    try:
        with letter.scope:
            letter.reply = await handle(letter.message)
    except Failure as failure:
        letter.failure = failure
    except OSError as error:
        letter.failure = store_failure(error)
    finally:
        letter.answered.set()
