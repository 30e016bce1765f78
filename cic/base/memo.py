"""Remembering answers that are slow to get."""

from collections.abc import Awaitable, Callable, Hashable

import trio

_MOST_ENTRIES = 64


class Memo[T]:
    """Askers of one key share one computation. A failure is not remembered."""

    def __init__(self, seconds: float = float("inf")) -> None:
        self._seconds = seconds
        self._known: dict[Hashable, tuple[float, T]] = {}
        self._under_way: dict[Hashable, trio.Event] = {}

    async def get(self, key: Hashable, compute: Callable[[], Awaitable[T]]) -> T:
        while key in self._under_way:
            await self._under_way[key].wait()
        if key in self._known and trio.current_time() < self._known[key][0]:
            return self._known[key][1]
        self._under_way[key] = trio.Event()
        try:
            value = await compute()
        finally:
            self._under_way.pop(key).set()
        self._known[key] = (trio.current_time() + self._seconds, value)
        if len(self._known) > _MOST_ENTRIES:
            del self._known[next(iter(self._known))]
        return value
