"""What one run must not read, found on the disk as it is now."""

import os
from pathlib import Path

from cic.actors.services import Services
from cic.base.files import read_or_empty
from cic.base.tasks import in_thread
from cic.codex.build import find_codex
from cic.codex.environment import codex_environment
from cic.codex.pins import Mounts
from cic.contract.common import Isolation
from cic.sandbox.denials import denied_paths, needed_paths
from cic.sandbox.mounts import plan_mounts
from cic.sandbox.secret_search import find_secrets


async def survey(
    services: Services, root: Path | None, isolation: Isolation, *, runs_there: bool
) -> Mounts:
    """For a run on the user's folder `root`, whose commands may instead run in a copy."""
    settings, store = services.settings, services.store
    program = find_codex(settings.codex_bin)
    secrets = await find_secrets(root, store.root, settings.git_timeout_seconds) if root else []

    def plan() -> Mounts:
        hidden = denied_paths(
            secrets=secrets, root=root, program=program, deny_read=settings.deny_read
        )
        own, needed = [store.root], needed_paths(program, codex_environment(settings.pass_env))
        if isolation != "inherit":
            # The cache holds the blank CODEX_HOME, from which commands may have to start.
            own = [entry for entry in store.root.iterdir() if entry != store.cache]
        needed += [root, _git_dir(root)] if root else []
        return plan_mounts(hidden, own=own, needed=needed, workspace=root if runs_there else None)

    return await in_thread(plan)


def _git_dir(root: Path) -> Path:
    """A linked worktree's lies in the main checkout."""
    pointer = os.fsdecode(read_or_empty(root / ".git")).removeprefix("gitdir:").strip()
    return Path(os.path.realpath(root / pointer))
