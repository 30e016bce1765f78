"""The supervision tree."""

import resource
from collections.abc import Awaitable, Callable

import trio

from cic.actors.dispatch import DispatchActor
from cic.actors.job import Shutdown
from cic.actors.rate_limit import RateLimitActor
from cic.actors.services import Services
from cic.actors.status import StatusActor
from cic.actors.worktree import WorktreeActor

_OPEN_FILES = 4096  # macOS starts at 256, and every waiting job holds a lock.


async def supervise[T](services: Services, front: Callable[[], Awaitable[T]]) -> T:
    """Run `front`, the MCP server or a CLI command, and return once the last job has ended."""
    _allow_many_open_files()
    crash, explain = None, services.store.failure_for
    async with trio.open_nursery() as actors:
        actors.start_soon(services.status.serve, StatusActor(services).handle, explain)
        actors.start_soon(services.rate_limit.serve, RateLimitActor(services).handle, explain)
        actors.start_soon(services.worktrees.serve, WorktreeActor(services.pool).handle, explain)
        async with trio.open_nursery() as jobs:
            actors.start_soon(services.jobs.serve, DispatchActor(services, jobs).handle, explain)
            try:
                result = await front()
            except Exception as error:  # Paid work goes on without its front.
                crash = error
            await services.jobs.ask(Shutdown())
        actors.cancel_scope.cancel()
    if crash:
        raise crash
    return result


def _allow_many_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard % 2**63), hard))
