"""Running things side by side."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import trio

T = TypeVar("T")


@contextmanager
def first_error() -> Iterator[None]:
    """Around a nursery: raise its first error alone, so that a plain `except` sees it."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: BaseException | None = group.subgroup(Exception)
        if error is None:
            raise
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from error.__cause__


async def together(*calls: Callable[[], Awaitable[Any]]) -> list[Any]:
    """Every call's result, in order. The first error cancels the rest."""
    results: list[Any] = [None] * len(calls)

    async def collect(position: int) -> None:
        results[position] = await calls[position]()

    with first_error():
        async with trio.open_nursery() as nursery:
            for position in range(len(calls)):
                nursery.start_soon(collect, position)
    return results


async def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """Keep disk and CPU work off the event loop."""
    return await trio.to_thread.run_sync(function, *arguments)
