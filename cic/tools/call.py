"""A tool, and one call of it: the services, and what the caller brings."""

import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import trio

from cic.actors.services import Services
from cic.base.files import remove
from cic.base.paths import shown
from cic.base.tasks import in_thread
from cic.config import Configuration
from cic.contract import requests, results
from cic.contract.budget import Envelope
from cic.contract.common import Detail, Meta, Workspace
from cic.contract.errors import Failure
from cic.jobs.env import JobEnv

_ANY = ("invalid_arguments", "invalid_config", "unexpanded_env_placeholder", "internal_error")
_NO_ROOTS = "The client named no project folder, so the server's own was used; pass workspace_root."


def own_folder() -> str:
    with contextlib.suppress(OSError):
        return shown(os.getcwdb())
    return ""


@dataclass
class Call:
    services: Services
    configuration: Configuration
    # The client's roots. None from the command line, where the current folder is meant.
    roots: list[Path] | None = None
    progress: Callable[[str], Awaitable[None]] | None = None
    # "full" from the command line, where no result is cut or paged.
    detail: Detail = "summary"
    # The job that this call has started and left running.
    started: results.JobStarted | None = None

    @cached_property
    def meta(self) -> Meta:
        """Replaced as the call is understood, so that an error says as much as is known."""
        settings = self.services.settings
        return Meta(
            cwd=own_folder(), isolation=settings.isolation, timeout_seconds=settings.timeout_seconds
        )

    def resolve_workspace(self, given: str | None) -> Workspace:
        if given:
            found = Workspace(cwd=os.path.expanduser(given), workspace_source="param")
        elif self.roots:
            found = Workspace(cwd=str(self.roots[0]), workspace_source="roots")
        else:
            warning = None if self.roots is None else _NO_ROOTS
            found = Workspace(cwd=own_folder(), workspace_source="cwd", workspace_warning=warning)
        folder = os.path.realpath(found.cwd) if os.path.isabs(found.cwd) else ""
        if not os.path.isdir(folder) or shown(os.fsencode(folder)) != folder:
            need = "a printable path" if os.path.isdir(folder) else "a folder that exists"
            message = f"The workspace must be {need if folder else 'an absolute path'}."
            raise Failure("invalid_workspace_root", message, field="workspace_root")
        if self.roots and not any(Path(folder).is_relative_to(root) for root in self.roots):
            raise Failure(
                "workspace_outside_roots",
                "The workspace lies outside the folders that the client has opened.",
                field="workspace_root",
                candidate_roots=[shown(bytes(root)) for root in self.roots],
            )
        found.cwd = folder
        self.meta = self.meta.replace(**dict(found))
        return found

    @contextlib.asynccontextmanager
    async def temporary_env(self) -> AsyncIterator[JobEnv]:
        """Lend a folder for git work that is no job: dry runs, diffs and apply."""
        folder, lock = self.services.store.draft()
        with lock:
            try:
                yield JobEnv(self.services.settings, folder, Path(self.meta.cwd))
            finally:
                with trio.CancelScope(shield=True):
                    await in_thread(remove, folder.path)


@dataclass(frozen=True)
class Tool:
    """A row of the tool table."""

    name: str
    description: str
    request: type[requests.Request]
    result: type[results.Success]
    handler: Callable[[Call, Any], Awaitable[results.Success | Envelope]]
    errors: tuple[str, ...] = ()
    read_only: bool = True
    idempotent: bool = True
    destructive: bool = False
    spends: bool = False
    background: bool = False
    # Set where the user's settings let a tool that only reads act outside the sandbox.
    reaches_out: bool = False

    @property
    def error_codes(self) -> list[str]:
        return [*dict.fromkeys((*_ANY, *self.errors))]

    @property
    def uses_roots(self) -> bool:
        return issubclass(self.request, requests.InWorkspace)
