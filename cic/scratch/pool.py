"""The scratch trees that processes share, each leased by a lock."""

import contextlib
import secrets
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from cic.base.digest import short_digest
from cic.base.files import FileLock, read_or_empty, remove
from cic.scratch.checkout import Scratch
from cic.scratch.sweep import sweep

MAX_IDLE_TREES = 8
MAX_IDLE_BYTES = 2 * 2**30
MAX_IDLE_SECONDS = 3 * 86_400
# On macOS a command's daemon can outlive codex, and its sandbox lets it write by path.
RENAMES_SLOTS = sys.platform == "darwin"


@dataclass(frozen=True)
class Lease:
    scratch: Scratch
    root: Path
    lock: FileLock


@dataclass(frozen=True)
class Pool:
    """A slot's `owner` link names a job folder, and reserves the slot until that job lets go."""

    path: Path

    def lease(self, root: Path, job: Path) -> Lease:
        name = short_digest(str(root))[:10]
        # The warmest first.
        used = sorted(self.path.glob(f"{name}-*"), key=_swept_at, reverse=True)
        lock = None
        while not lock:
            slot = used.pop(0) if used else self._new_slot(name)
            lock = _lock_if_free(slot)
        try:
            for stale in ("owner", "ready"):
                remove(slot / stale)
            (slot / "owner").symlink_to(job)
        except OSError:
            lock.release()
            raise
        return Lease(Scratch(slot), root, lock)

    def _new_slot(self, name: str) -> Path:
        slot = self.path / f"{name}-{secrets.token_hex(4)}"
        slot.mkdir(mode=0o700)
        return slot

    def reserved_by(self, job: Path) -> Scratch | None:
        for slot in self._slots():
            with contextlib.suppress(OSError):
                if (slot / "owner").readlink().name == job.name:
                    return Scratch(slot)
        return None

    def let_go(self, scratch: Scratch) -> None:
        """The job's edits are stored, so its tree may be reset."""
        remove(scratch.path / "owner")

    def take_back(self, lease: Lease) -> None:
        with lease.lock:
            if not (lease.scratch.path / "owner").exists():
                with contextlib.suppress(OSError):  # Left unswept, it is deleted by `trim`.
                    sweep(self._moved(lease.scratch) if RENAMES_SLOTS else lease.scratch)

    def _moved(self, scratch: Scratch) -> Scratch:
        """Rename a slot, out of the reach of any daemon that its last run left."""
        name = scratch.path.name.partition("-")[0]
        return Scratch(scratch.path.rename(self.path / f"{name}-{secrets.token_hex(4)}"))

    def trim(self) -> None:
        """Keep the most recently used idle trees that fit the bounds."""
        count = size = 0
        for slot in sorted(self._slots(), key=_swept_at, reverse=True):
            with contextlib.suppress(OSError):
                noted = read_or_empty(Scratch(slot).swept)
                own_size = int(noted) if noted.isdigit() else MAX_IDLE_BYTES + 1
                fits = count < MAX_IDLE_TREES and size + own_size <= MAX_IDLE_BYTES
                if fits and time.time() - _swept_at(slot) < MAX_IDLE_SECONDS:
                    count, size = count + 1, size + own_size
                elif lock := _lock_if_free(slot):
                    with lock:
                        Scratch(slot).clear_run()
                        # The lock goes last, so that nobody leases a half-deleted slot.
                        for child in sorted(slot.iterdir(), key=_deletion_order):
                            remove(child)
                        slot.rmdir()

    def _slots(self) -> list[Path]:
        return list(self.path.glob("??????????-*"))


def _deletion_order(child: Path) -> int:
    return {"swept": 0, "lock": 2}.get(child.name, 1)


def _lock_if_free(slot: Path) -> FileLock | None:
    try:
        lock = FileLock.attempt(slot / "lock")
    except FileNotFoundError:
        return None
    if lock and (slot / "owner").exists():
        lock.release()
        return None
    return lock


def _swept_at(slot: Path) -> float:
    try:
        return Scratch(slot).swept.stat().st_mtime
    except OSError:
        return 0
