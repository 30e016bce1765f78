"""The store's layout, and how job folders appear and disappear atomically."""

import contextlib
import errno
import os
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from cic.base.files import FileLock, remove
from cic.contract.errors import Failure, store_failure
from cic.store.folder import JobFolder, not_found
from cic.store.records import Record

_JOB_ID = re.compile("[0-9a-f]{32}")
_DRAFT_GRACE_SECONDS = 60  # Covers the moment between a draft's mkdir and its lock.


class Store:
    """Everything lies in STATE_DIR/cic, so whatever else is in STATE_DIR is never touched."""

    def __init__(self, state_dir: Path, clock: Callable[[], float] = time.time) -> None:
        self.now = clock
        self.root = state_dir / "cic"
        self.jobs = self.root / "jobs"
        self.trees = self.root / "trees"
        self.cache = self.root / "cache"
        self._drafts = self.root / "drafts"
        self._threads = self.root / "threads"
        # Keeps a store that lies inside a repository out of its snapshots.
        self.ignore_file = self.root / ".gitignore"

    def prepare(self) -> None:
        self.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (self.root, self.jobs, self.trees, self.cache, self._drafts, self._threads):
            folder.mkdir(mode=0o700, exist_ok=True)
        if self.root.stat().st_mode & 0o077:
            self.root.chmod(0o700)
        if not self.ignore_file.exists():
            self.ignore_file.touch(0o600)
            self.ignore_file.write_text("*\n")

    def failure_for(self, error: OSError) -> Failure:
        """Name the cause of a file error. The store is blamed only for its own files."""
        name = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes | Path) else ""
        path = Path(name)
        is_ours = path.is_relative_to(self.root) or self.root.is_relative_to(path)
        if is_ours or not path.is_absolute() or error.errno in (errno.ENOSPC, errno.EDQUOT):
            return store_failure(error)
        return Failure("worktree_error", f"cic cannot use {name} ({error.strerror}).")

    def draft(self) -> tuple[JobFolder, FileLock]:
        """Make a locked folder that is not yet a job. Give it to `publish` or `remove`."""
        self.prepare()
        folder = JobFolder(self._drafts / uuid.uuid4().hex)
        folder.path.mkdir(mode=0o700)
        lock = folder.try_lock()
        assert lock
        return folder, lock

    def publish(
        self, record: Record, arguments: dict[str, Any], corrections: Iterable[str] = ()
    ) -> FileLock:
        """Create a job that is locked and has its record from the moment it is visible."""
        draft, lock = self.draft()
        try:
            draft.write_record(record)
            draft.write_spec(arguments)
            draft.open_corrections()
            for text in corrections:
                draft.add_correction(text)
            draft.path.rename(self.jobs / record.job_id)
        except OSError:
            remove(draft.path)
            lock.release()
            raise
        return lock

    def delete(self, folder: JobFolder) -> None:
        with contextlib.suppress(FileNotFoundError):
            remove(folder.path.rename(self._drafts / uuid.uuid4().hex))

    def delete_if_free(self, folder: JobFolder) -> bool:
        """Delete the job. False if it is in use, or the store cannot be written."""
        with contextlib.suppress(OSError):
            if lock := folder.try_lock():
                with lock:
                    self.delete(folder)
                return True
        return False

    def folders(self) -> list[JobFolder]:
        return [
            JobFolder(path)
            for path in _children(self.jobs)
            if _JOB_ID.fullmatch(path.name) and os.path.exists(f"{path}/lock")
        ]

    def records(self) -> list[Record]:
        """List the records that can be read."""
        records = []
        for folder in self.folders():
            with contextlib.suppress(Failure):
                records.append(folder.read_record())
        return records

    def folder(self, job_id: str) -> JobFolder:
        return JobFolder(self.jobs / job_id)

    def find(self, job_id: str) -> JobFolder:
        """Find the job with this id, or with the only id that starts with it."""
        if _JOB_ID.fullmatch(job_id):
            if (self.jobs / job_id / "lock").exists():
                return self.folder(job_id)
            raise not_found()
        matches = [folder for folder in self.folders() if folder.job_id.startswith(job_id)]
        if len(matches) > 1:
            message = f"{len(matches)} jobs start with that id; give more of it."
            raise Failure("invalid_arguments", message, field="job_id")
        if not matches:
            raise not_found()
        return matches[0]

    @contextlib.contextmanager
    def sole_use_of(self, thread_id: str) -> Iterator[None]:
        """Lock a Codex thread, since two runs on it would fork its history."""
        lock = FileLock.attempt(self._threads / thread_id)
        if not lock:
            message = "Another job is already continuing that thread."
            raise Failure("thread_busy", message, field="follow_up", retry_after_ms=5000)
        with lock:
            try:
                yield
            finally:
                remove(self._threads / thread_id)

    def clear_litter(self) -> None:
        """Delete the drafts and thread locks of processes that died."""
        litter = [(path, path / "lock") for path in _children(self._drafts)]
        for path, lock_path in litter + [(path, path) for path in _children(self._threads)]:
            with contextlib.suppress(OSError):
                is_old = time.time() - path.stat().st_mtime > _DRAFT_GRACE_SECONDS
                if is_old and (lock := FileLock.attempt(lock_path)):
                    with lock:
                        remove(path)


def _children(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except FileNotFoundError, NotADirectoryError:
        return []
