"""Running things side by side."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

import trio

log = logging.getLogger(__name__)


@contextmanager
def first_error() -> Iterator[None]:
    """Raise a nursery's first error alone, so that a plain `except` sees it. Log the others."""
    try:
        yield
    except BaseExceptionGroup as group:
        errors = [error for error in _leaves(group) if isinstance(error, Exception)]
        if not errors:
            raise
        for other in errors[1:]:
            log.info("a sibling task failed too: %r", other)
        raise errors[0] from errors[0].__cause__


def _leaves(error: BaseException) -> Iterator[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        for inner in error.exceptions:
            yield from _leaves(inner)
    else:
        yield error


@contextmanager
def logging_errors(what: str) -> Iterator[None]:
    """Log an error instead of raising it, for housekeeping that must not end other work."""
    try:
        yield
    except Exception:
        log.exception("%s failed", what)


async def race(*calls: Callable[[], Awaitable[object]]) -> None:
    """Run the calls until the first of them ends, and cancel the rest."""

    async def run(call: Callable[[], Awaitable[object]]) -> None:
        await call()
        nursery.cancel_scope.cancel()

    with first_error():
        async with trio.open_nursery() as nursery:
            for call in calls:
                nursery.start_soon(run, call)


async def together(*calls: Callable[[], Awaitable[Any]]) -> list[Any]:
    """Run the calls at once and return their results. The first error cancels the rest."""
    results: list[Any] = [None] * len(calls)

    async def collect(position: int) -> None:
        results[position] = await calls[position]()

    with first_error():
        async with trio.open_nursery() as nursery:
            for position in range(len(calls)):
                nursery.start_soon(collect, position)
    return results


async def in_thread[T](function: Callable[..., T], *arguments: object) -> T:
    """Keep disk and CPU work off the event loop."""
    return await trio.to_thread.run_sync(function, *arguments)
