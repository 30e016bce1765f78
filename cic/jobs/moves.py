"""Finding a job's repository: in another worktree, or after its checkout has moved or gone."""

import contextlib
import fcntl
import os
import sys
from pathlib import Path

from cic.base.files import read_or_empty
from cic.base.paths import is_checkout, real
from cic.config import Settings
from cic.contract.errors import Failure
from cic.git import index
from cic.git.repository import Repository, discover
from cic.git.shadow import quoted
from cic.jobs.baseline import Baseline
from cic.scratch.git_dir import lenders
from cic.store.folder import JobFolder
from cic.store.records import Record


def has_lost_its_objects(job: JobFolder) -> bool:
    return not lenders(job.shadow / "objects")


async def repository_at(folder: Path, settings: Settings) -> Repository | None:
    with contextlib.suppress(Failure):
        return await discover(folder, settings.git_timeout_seconds)
    return None


def shares_objects(job: JobFolder, repository: Repository) -> bool:
    """Say whether `repository` is the job's, in any of its worktrees."""
    return real(repository.common_dir / "objects") in lenders(
        job.shadow / "objects", indirect=False
    )


def starting_head(job: JobFolder) -> str | None:
    head = read_or_empty(job.shadow / "HEAD").decode(errors="replace").strip()
    return head if head.isalnum() else None


async def shares_history(job: JobFolder, repository: Repository) -> bool:
    """Say whether `repository` has the commit that the job started from."""
    return bool(await index.present(repository.git, filter(None, [starting_head(job)])))


async def own_checkout(baseline: Baseline, settings: Settings) -> Repository | None:
    found = await repository_at(Path(baseline.root), settings)
    return found if found and str(found.root) == baseline.root else None


async def choose_checkout(
    job: JobFolder, baseline: Baseline, settings: Settings, here: Path, *, is_named: bool
) -> Repository:
    """Choose the checkout for the job's edits: the one `here` if it is of the same repository.

    A clone counts once the job's own checkout is gone, or where the user `is_named` it.
    """
    candidate = await repository_at(here, settings)
    if candidate and (str(candidate.root) == baseline.root or shares_objects(job, candidate)):
        return candidate
    own = await own_checkout(baseline, settings)
    if candidate and is_named and not own:
        return candidate
    is_free = is_named or not (own and await shares_history(job, own))
    if candidate and is_free and await shares_history(job, candidate):
        return candidate
    if not own:
        message = (
            f"{baseline.root} is no longer a repository's root. Run this where the repository is "
            "now, or name that folder."
        )
        raise Failure("invalid_workspace_root", message, field="workspace_root")
    return own


def _relink(job: JobFolder, root: Path, objects: Path) -> None:
    if real(objects) not in lenders(job.shadow / "objects"):
        with (job.shadow / "objects/info/alternates").open("ab") as alternates:
            alternates.write(os.fsencode(quoted(str(objects))) + b"\n")
    if (baseline := Baseline.load(job)) and baseline.root != str(root):
        earlier = [*baseline.earlier_roots, baseline.root]
        baseline.replace(root=str(root), earlier_roots=earlier).save(job)


def is_astray(record: Record) -> bool:
    """Say whether a job has ended and its checkout is gone."""
    return record.state != "running" and not is_checkout(Path(record.project))


def move_job(job: JobFolder, repository: Repository) -> None:
    """Make a job that has ended belong to this checkout, unless the store forbids it."""
    with contextlib.suppress(Failure, OSError):
        if lock := job.try_lock():
            with lock:
                record, root = job.read_record(), repository.root
                if not is_astray(record):
                    return
                if job.baseline_path.exists():
                    _relink(job, root, repository.common_dir / "objects")
                cwd = root / os.path.relpath(record.meta.cwd, record.project)
                meta = record.meta.replace(cwd=str(real(cwd) if cwd.is_dir() else root))
                job.write_record(record.replace(project=str(root), meta=meta))


class MoveTracker:
    """Holds the repository's folders open, so that a running job finds them after a rename."""

    def __init__(self, job: JobFolder, repository: Repository) -> None:
        self._job, self._places = job, (repository.root, real(repository.common_dir))
        self._descriptors = [os.open(path, os.O_RDONLY) for path in self._places]

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def catch_up(self) -> None:
        with contextlib.suppress(OSError):  # The edits then wait until the new place is named.
            root, common = map(_path_of, self._descriptors)
            if (root, common) != self._places and common.is_dir():
                _relink(
                    self._job, root if is_checkout(root) else self._places[0], common / "objects"
                )
                self._places = (root, common)


def _path_of(descriptor: int) -> Path:
    if sys.platform == "darwin":
        name = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024))
        return Path(os.fsdecode(name.rstrip(b"\0")))
    return Path(os.readlink(f"/proc/self/fd/{descriptor}"))
