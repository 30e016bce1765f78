"""The actor that leases, resets and removes scratch trees."""

from dataclasses import dataclass
from pathlib import Path

import trio

from cic.actors.mailbox import Message
from cic.base.tasks import in_thread
from cic.scratch.pool import Lease, Pool


@dataclass(frozen=True)
class LeaseTree(Message[Lease]):
    root: Path
    job: Path


@dataclass(frozen=True)
class ReturnTree(Message[None]):
    """A tree that its job has not let go of keeps its files, and stays reserved."""

    lease: Lease


@dataclass(frozen=True)
class TrimPool(Message[None]):
    pass


class WorktreeActor:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._being_reset: dict[Path, trio.Event] = {}

    async def handle(self, message: Message[object]) -> object:
        match message:
            case LeaseTree(root, job):
                if root in self._being_reset:  # Far sooner ready than a new checkout.
                    await self._being_reset[root].wait()
                return await in_thread(self._pool.lease, root, job)
            case ReturnTree(lease):
                await self._take_back(lease)
            case TrimPool():
                await in_thread(self._pool.trim)
        return None

    async def _take_back(self, lease: Lease) -> None:
        reset = self._being_reset[lease.root] = trio.Event()
        try:
            await in_thread(self._pool.take_back, lease)
        finally:
            reset.set()
            if self._being_reset.get(lease.root) is reset:
                del self._being_reset[lease.root]
