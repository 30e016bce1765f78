"""The supervision tree."""

import contextlib
import logging
import resource
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

import trio

from cic.actors.dispatch import Close, DispatchActor, Workshop
from cic.actors.mailbox import Gone, Mailbox, Message
from cic.actors.rate_limit import RateLimitActor
from cic.actors.services import Services
from cic.actors.status import StatusActor
from cic.actors.worktree import WorktreeActor
from cic.contract.errors import Failure

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_RESTARTS = 5
RESTART_WINDOW_SECONDS = 60
_OPEN_FILES = 4096  # macOS starts at 256, and every waiting job holds a lock.


class Actor(Protocol):
    async def handle(self, message: Message[object]) -> object: ...


async def supervise(services: Services, front: Callable[[], Awaitable[T]]) -> T:
    """Run `front`, the MCP server or a CLI command, and return once the last job has ended."""
    _allow_many_open_files()
    crash = None
    async with trio.open_nursery() as actors:
        actors.start_soon(keep_alive, services.status, lambda: StatusActor(services))
        actors.start_soon(keep_alive, services.rate_limit, lambda: RateLimitActor(services))
        actors.start_soon(keep_alive, services.worktrees, lambda: WorktreeActor(services.pool))
        async with trio.open_nursery() as jobs:
            # Outside the actor that fills it, so that restarting that actor harms no job.
            workshop = Workshop(jobs, trio.CapacityLimiter(services.settings.max_parallel))
            actors.start_soon(keep_alive, services.jobs, lambda: DispatchActor(services, workshop))
            try:
                result = await front()
            except Exception as error:  # Paid work goes on without its front.
                crash = error
            with contextlib.suppress(Gone):
                await services.jobs.ask(Close())
        actors.cancel_scope.cancel()
    if crash:
        raise crash
    return result


def _allow_many_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(_OPEN_FILES, hard % 2**63), hard))


async def keep_alive(mailbox: Mailbox, start: Callable[[], Actor]) -> None:
    """Restart an actor that raises, with fresh state. One that keeps raising ends the process.

    Only the letter that raised fails: the old actor finishes the others that it has in hand.
    """
    crashes: deque[float] = deque(maxlen=MAX_RESTARTS)
    current = start()

    async def handle(message: Message[object]) -> object:
        nonlocal current
        actor = current
        try:
            return await actor.handle(message)
        except (Failure, OSError):
            raise
        except Exception as crash:
            if actor is current:
                now = trio.current_time()
                if len(crashes) == MAX_RESTARTS and now - crashes[0] < RESTART_WINDOW_SECONDS:
                    raise
                crashes.append(now)
                log.exception("%s crashed; restarting it", mailbox.name)
                current = start()
            raise Failure("internal_error", f"{mailbox.name} crashed; see the log.") from crash

    await mailbox.serve(handle)
