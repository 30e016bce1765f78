"""The sandboxed copies that one job, or one dry run, has open."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

import trio

from cic.actors.services import Services
from cic.actors.status import open_sandbox
from cic.actors.worktree import LeaseTree, ReturnTree
from cic.base.tasks import in_thread, logging_errors
from cic.codex.launch import Launch
from cic.contract.common import Isolation
from cic.jobs.thread import Copy
from cic.sandbox.request import SandboxRequest
from cic.scratch.pool import Lease
from cic.scratch.start import FolderStart
from cic.scratch.sweep import sweep


class Copies:
    def __init__(
        self,
        services: Services,
        owner: Path,
        isolation: Isolation,
        roots: Sequence[Path],
        text: str,
        images: Sequence[str] = (),
    ) -> None:
        """Trees are reserved for the job folder `owner`. The rest is as in `SandboxRequest`."""
        self._services, self._owner, self._images = services, owner, images
        self._isolation, self._roots, self._text = isolation, roots, text
        self.leases: list[Lease] = []
        self._launches: list[Launch] = []

    async def open(
        self, start: FolderStart, commit: str | None, tree: str | None, *, is_check: bool = False
    ) -> Copy:
        lease = await self._services.worktrees.ask(LeaseTree(start.root, self._owner))
        self.leases.append(lease)
        request = SandboxRequest(
            lease.scratch,
            start,
            self._isolation,
            self._roots,
            commit,
            tree,
            self._text,
            self._images,
            is_check=is_check,
        )
        self._launches.append(launch := await open_sandbox(self._services, request))
        return Copy(lease.scratch, launch)

    @contextlib.asynccontextmanager
    async def for_check(self, start: FolderStart, tree: str | None = None) -> AsyncIterator[Copy]:
        """Open a copy that is thrown away afterwards, and that no recovery takes for the job's."""
        nobody = self._owner / "nobody"  # A folder that does not exist reserves nothing.
        own = Copies(self._services, nobody, self._isolation, self._roots, self._text)
        try:
            yield await own.open(start, None, tree, is_check=True)
        finally:
            await own.aclose()

    @contextlib.asynccontextmanager
    async def foreign(self, used: Copy, start: FolderStart, commit: str) -> AsyncIterator[Copy]:
        await used.launch.aclose()
        await in_thread(sweep, used.scratch)
        request = SandboxRequest(
            used.scratch, start, self._isolation, self._roots, commit, is_foreign=True
        )
        launch = await open_sandbox(self._services, request)
        launch.default_model = used.launch.default_model
        try:
            yield Copy(used.scratch, launch)
        finally:
            await launch.aclose()

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True):
            for launch in self._launches:
                with logging_errors("closing a sandbox"):
                    await launch.aclose()
            for lease in self.leases:
                with lease.lock, logging_errors("returning a scratch tree"):
                    await self._services.worktrees.ask(ReturnTree(lease))
