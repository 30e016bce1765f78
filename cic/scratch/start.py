"""What a run's copy starts from: the user's files, frozen when the run is asked for."""

import os
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cic.base.paths import expand, folders_of, inside_any, is_within, project_root, shown
from cic.base.tasks import in_thread
from cic.config import Settings
from cic.contract.common import Omission, Untracked
from cic.contract.errors import Failure
from cic.git.repository import Repository, discover
from cic.git.shadow import Shadow
from cic.git.snapshot import Selection, Snapshot, take_snapshot
from cic.scratch.dependencies import find_dependencies
from cic.scratch.secret_search import is_secret
from cic.scratch.withheld import withheld_paths
from cic.secrets.files import is_secret_file

# Past this, a run that only reads is shown the user's own folder instead of a copy.
MAX_COPIED_FILES = 200_000
MAX_COPIED_BYTES = 2 * 2**30


@dataclass(frozen=True)
class FolderStart:
    """Any folder. With no repository there is no snapshot, and no patch can be made."""

    root: Path
    cwd: Path
    # Absolute paths in it that Codex must not be given.
    withheld: list[str]


@dataclass(frozen=True)
class Start(FolderStart):
    repository: Repository
    shadow: Shadow
    snapshot: Snapshot
    frozen_at_ns: int
    dependencies: list[bytes]
    # Dependency folders, nested repositories and huge new files: in the copy, never in a patch.
    extras: list[bytes]
    # Those of the extras that are secret files, but that ALLOW_READ names one by one.
    allowed: list[bytes]
    # Another copy's slot, whose changes to the user's ignored folders this one takes over.
    changes_from: Path | None = None
    # Whether that copy could download, so that its caches and environments are taken over too.
    could_download: bool = False

    @property
    def untracked(self) -> list[str]:
        return [shown(path) for path in self.snapshot.untracked]

    @cached_property
    def holders(self) -> set[bytes]:
        """List the folders above ignored paths. Git calls one ignored if it holds nothing else."""
        return folders_of(path.rstrip(b"/") for path in self.snapshot.ignored)

    @property
    def lfs_files(self) -> list[bytes]:
        """List the files that the copy gets as the user has them, in place of git's pointer."""
        return [path for path in self.snapshot.lfs if self.snapshot.left_out[path] == "filtered"]

    @property
    def left_out(self) -> list[Omission]:
        """List what is known to be missing before the copy is made."""
        snapshot, is_copied = self.snapshot, is_within([*self.extras, *self.lfs_files])
        reasons = {path: why for path, why in snapshot.left_out.items() if not is_copied(path)}
        reasons |= {
            path: "secret"
            for path in snapshot.ignored
            if is_secret_file(os.fsdecode(path)) and path not in self.allowed
        }
        reasons |= dict.fromkeys(snapshot.local_values, "local_values")
        return [Omission(path=shown(path), reason=why) for path, why in sorted(reasons.items())]


async def freeze_repository(
    cwd: Path,
    git_dir: Path,
    settings: Settings,
    untracked: Untracked | None = None,
    most_untracked: tuple[int, int] | None = None,
) -> Start:
    """Snapshot the repository around `cwd` into a new shadow at `git_dir`."""
    frozen_at = time.time_ns()
    repository = await discover(cwd, settings.git_timeout_seconds)
    root = repository.root
    shadow = await in_thread(Shadow.create, git_dir, repository)
    wanted = (untracked or settings.untracked) == "include"
    withheld = await in_thread(withheld_paths, settings, root)
    selection = Selection(
        wanted, as_seen=True, denied=withheld, to_send=True, most_untracked=most_untracked
    )
    snapshot = await take_snapshot(repository, shadow, selection)
    dependencies = await in_thread(find_dependencies, root, snapshot, settings.dependency_dirs)
    kinds = ("nested_repository", "too_large") if wanted else ()
    others = [path.rstrip(b"/") for path, why in snapshot.left_out.items() if why in kinds]
    # By git's spelling: a Mac's disk also answers to another case or Unicode form.
    cwd = root / repository.prefix
    allowed = await in_thread(_allowed_secrets, root, snapshot, settings, withheld)
    extras = [*dependencies, *others, *allowed]
    return Start(
        root, cwd, withheld, repository, shadow, snapshot, frozen_at, dependencies, extras, allowed
    )


def _allowed_secrets(
    root: Path, snapshot: Snapshot, settings: Settings, withheld: list[str]
) -> list[bytes]:
    files = filter(os.path.isfile, expand(settings.allow_read, root))
    names = [os.fsencode(os.path.relpath(file, root)) for file in files]
    if not names:
        return []
    secret = [path for path, why in snapshot.left_out.items() if why == "secret"]
    is_absent, is_withheld = is_within([*snapshot.ignored, *secret]), inside_any(withheld, root)
    wanted = (name for name in names if is_absent(name) and not is_withheld(name))
    return sorted({name for name in wanted if is_secret(os.fsdecode(name))})


async def freeze_folder(
    cwd: Path, git_dir: Path, settings: Settings, untracked: Untracked | None = "include"
) -> FolderStart:
    """Freeze a folder for a run that only reads, so that any folder will do."""
    try:
        limit = (MAX_COPIED_FILES, MAX_COPIED_BYTES)
        return await freeze_repository(cwd, git_dir, settings, untracked, limit)
    except Failure as failure:
        if failure.error.code == "store_unavailable":
            raise
    root = project_root(cwd)
    return FolderStart(root, cwd, await in_thread(withheld_paths, settings, root))
