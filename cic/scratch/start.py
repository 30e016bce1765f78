"""What a run's copy starts from: the user's files, frozen when the run is asked for."""

import os
from dataclasses import dataclass
from pathlib import Path

from cic.base.paths import is_within, shown
from cic.base.tasks import in_thread
from cic.config import Settings
from cic.contract.common import Omission, Untracked
from cic.contract.errors import Failure
from cic.git.repository import Repository, discover
from cic.git.shadow import Shadow
from cic.git.snapshot import Selection, Snapshot, take_snapshot
from cic.scratch.capture import CACHES
from cic.scratch.dependencies import find_dependencies
from cic.scratch.withheld import withheld_paths
from cic.secrets.files import is_secret_file


@dataclass(frozen=True)
class FolderStart:
    """Any folder. With no repository there is no snapshot, and no patch can be made."""

    root: Path
    cwd: Path


@dataclass(frozen=True)
class Start(FolderStart):
    repository: Repository
    shadow: Shadow
    snapshot: Snapshot
    # What the copy holds besides the snapshot. A patch never carries these.
    extras: list[bytes]

    @property
    def dependencies(self) -> list[bytes]:
        return self.extras

    @property
    def untracked(self) -> list[str]:
        return [shown(path) for path in self.snapshot.untracked]

    @property
    def left_out(self) -> list[Omission]:
        reasons = dict(self.snapshot.left_out)
        is_lent = is_within(self.extras)
        for path in self.snapshot.ignored:
            if not CACHES.search(path):
                reasons[path] = "secret" if is_secret_file(os.fsdecode(path)) else "ignored"
        ordered = sorted(reasons.items(), key=lambda item: (item[1] == "ignored", item[0]))
        return [
            Omission(path=shown(path), reason=reason)
            for path, reason in ordered
            if not is_lent(path)
        ]


async def freeze_repository(
    cwd: Path, git_dir: Path, settings: Settings, untracked: Untracked | None = None
) -> Start:
    """Snapshot the repository around `cwd` into a new shadow at `git_dir`."""
    repository = await discover(cwd, settings.git_timeout_seconds)
    root = repository.root
    shadow = await in_thread(Shadow.create, git_dir, repository)
    wanted = (untracked or settings.untracked) == "include"
    withheld = await in_thread(withheld_paths, settings, root)
    snapshot = await take_snapshot(repository, shadow, Selection(wanted, (), True, withheld))
    lent = await in_thread(find_dependencies, root, snapshot, settings.dependency_dirs)
    return Start(root, cwd, repository, shadow, snapshot, lent)


async def freeze_folder(cwd: Path, git_dir: Path, settings: Settings) -> FolderStart:
    """As `freeze_repository`, but any folder will do."""
    try:
        return await freeze_repository(cwd, git_dir, settings, "include")
    except Failure:
        return FolderStart(cwd, cwd)
