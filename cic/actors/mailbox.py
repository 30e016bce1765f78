"""Ask and reply over a memory channel: the one way that actors talk.

Each request is handled in its own task. Handlers of one actor therefore run concurrently, and no
invariant may span an `await`. A handler that raises fails only its request: the bad state is
usually on disk, where no restart would cure it.
"""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, cast

import trio

from cic.contract.errors import Failure, store_failure

log = logging.getLogger(__name__)
_NO_REPLY: Any = object()


class Message[R]:
    """Base of the frozen dataclasses that actors accept; R is the type of the reply."""


class Gone(Failure):
    """The actor ended before it had answered."""

    def __init__(self, name: str) -> None:
        super().__init__("internal_error", f"{name} has stopped; see the log.")


Handler = Callable[[Message[Any]], Awaitable[Any]]
Explain = Callable[[OSError], Failure]


@dataclass
class _Request:
    message: Message[Any]
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    answered: trio.Event = field(default_factory=trio.Event)
    reply: Any = _NO_REPLY
    failure: Failure | None = None


class Mailbox:
    def __init__(self, name: str) -> None:
        self.name = name
        # Unbuffered, so that no request can be left in the channel when the actor ends.
        self._send, self._receive = trio.open_memory_channel[_Request](0)

    async def ask[R](self, message: Message[R]) -> R:
        """Send a message and return the reply.

        Cancelling this cancels the handler, but a reply that it finished anyway is returned.
        """
        request = _Request(message)
        try:
            await self._send.send(request)
        except trio.ClosedResourceError:
            raise Gone(self.name) from None
        try:
            await request.answered.wait()
        except trio.Cancelled:
            request.scope.cancel()
            with trio.CancelScope(shield=True):
                await request.answered.wait()
            if request.reply is _NO_REPLY:
                raise
        if request.reply is _NO_REPLY:
            raise request.failure or Gone(self.name)
        return cast(R, request.reply)

    async def serve(self, handle: Handler, explain: Explain = store_failure) -> None:
        """Answer until closed. An error in the handler fails that one request."""
        async with trio.open_nursery() as nursery:
            with self._send:  # Closed however this ends, so that no sender waits for ever.
                async for request in self._receive:
                    nursery.start_soon(_answer, self.name, handle, explain, request)

    def close(self) -> None:
        self._send.close()


async def _answer(name: str, handle: Handler, explain: Explain, request: _Request) -> None:
    try:
        with request.scope:
            request.reply = await handle(request.message)
    except Failure as failure:
        request.failure = failure
    except OSError as error:
        request.failure = explain(error)
    except Exception:
        log.exception("%s failed on %s", name, type(request.message).__name__)
        request.failure = Failure("internal_error", f"{name} crashed; see the log.")
    finally:
        request.answered.set()
