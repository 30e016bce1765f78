"""A job's share of MAX_PARALLEL, and the deadline that runs while it has one."""

import contextlib
import math
from collections.abc import AsyncIterator, Callable, Iterator

import trio


class Slots:
    """Gives each codex process of one job a slot of the server's limiter.

    The job keeps its last slot between processes, so that its next turn does not queue again.
    The deadline of `scope` is paused whenever the job holds no slot.
    """

    def __init__(self, limiter: trio.CapacityLimiter, seconds: float) -> None:
        self.scope = trio.CancelScope()
        self._limiter, self._seconds_left = limiter, seconds
        self._held: list[object] = []
        self._in_use = self._waiting = 0

    @property
    def seconds_left(self) -> float:
        return self.scope.deadline - trio.current_time() if self._held else self._seconds_left

    @contextlib.asynccontextmanager
    async def take(self, on_queued: Callable[[], None]) -> AsyncIterator[None]:
        if len(self._held) == self._in_use:
            if not self._held:
                on_queued()
            slot = object()
            with self.given_up():
                await self._limiter.acquire_on_behalf_of(slot)
            self.scope.deadline = trio.current_time() + self.seconds_left
            self._held.append(slot)
        self._in_use += 1
        try:
            yield
        finally:
            self._in_use -= 1
            if self._in_use or self._waiting:
                self.release_idle()

    @contextlib.contextmanager
    def given_up(self) -> Iterator[None]:
        """Hold no idle slot during a wait."""
        self.release_idle()
        self._waiting += 1
        try:
            yield
        finally:
            self._waiting -= 1

    def release_idle(self) -> None:
        self._seconds_left = self.seconds_left
        while len(self._held) > self._in_use:
            self._limiter.release_on_behalf_of(self._held.pop())
        if not self._held:
            self.scope.deadline = math.inf
