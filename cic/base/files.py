"""Private files, atomic writes and locks."""

import contextlib
import fcntl
import os
import stat
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, Self


def create_private(path: Path) -> BinaryIO:
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600))


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Write so that readers see the old content or the new. `durable` also survives a power cut."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".writing-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(descriptor)
        os.replace(temporary, path)
    except OSError:
        os.unlink(temporary)
        raise


def read_or_empty(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""


def set_mtime(path: bytes | Path, nanoseconds: int) -> None:
    """Set the time of a file, a folder or a link itself, if it is there and its disk allows."""
    with contextlib.suppress(OSError):
        os.utime(path, ns=(nanoseconds, nanoseconds), follow_symlinks=False)


def touch_in_order(paths: Iterable[Path]) -> None:
    """Give files the present time, each later than the last."""
    now = time.time_ns()
    for number, path in enumerate(paths):
        set_mtime(path, now + number * 1000)  # A float cannot tell apart less than a microsecond.


def remove(path: Path) -> None:
    """Delete a file, link or folder as far as possible, whatever its modes and depth."""
    with contextlib.suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
        else:
            _empty(path)
            path.rmdir()


def open_up(folder: str | bytes | Path) -> None:
    """Let the owner list and change a folder."""
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(folder, 0o700)


def _empty(top: Path) -> None:
    """Delete what is in a folder, following no link.

    It holds one descriptor and builds no path. `shutil.rmtree` recurses, so a command could leave
    a folder too deep for it.
    """
    here = _open_folder(str(top), None)
    try:
        # For each folder above `here`: its identity, and its subfolders that are still there.
        above: list[tuple[os.stat_result, list[str]]] = []
        pending = _unlink_files(here)
        while pending or above:
            if pending:
                try:
                    child = _open_folder(pending[-1], here)
                except OSError:
                    pending.pop()
                    continue
                above.append((os.fstat(here), pending))
                here, left = child, here
                os.close(left)
                pending = _unlink_files(here)
            else:
                identity, pending = above.pop()
                here, left = _open_folder("..", here), here
                os.close(left)
                if not os.path.samestat(identity, os.fstat(here)):  # It was moved meanwhile.
                    return
                with contextlib.suppress(OSError):
                    os.rmdir(pending.pop(), dir_fd=here)
    finally:
        os.close(here)


def _open_folder(name: str, parent: int | None) -> int:
    mode = os.lstat(name, dir_fd=parent).st_mode
    if name != ".." and stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU:
        os.chmod(name, stat.S_IRWXU, dir_fd=parent)
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def _unlink_files(folder: int) -> list[str]:
    """Delete all but the subfolders, and return their names."""
    subfolders = []
    with os.scandir(folder) as entries:
        for entry in list(entries):
            if entry.is_dir(follow_symlinks=False):
                subfolders.append(entry.name)
            else:
                with contextlib.suppress(OSError):
                    os.unlink(entry.name, dir_fd=folder)
    return subfolders


class FileLock:
    """An exclusive `flock`. The kernel drops it when its holder dies, so held means alive."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = descriptor

    @classmethod
    def attempt(cls, path: Path) -> Self | None:
        """Take the lock. None if someone else has it."""
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have deleted the file after it was opened here.
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return cls(descriptor)
        except BlockingIOError, FileNotFoundError:
            pass
        except OSError:
            os.close(descriptor)
            raise
        os.close(descriptor)
        return None

    @staticmethod
    def is_held(path: Path) -> bool:
        """Say whether someone has the lock. This needs no write access."""
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                fcntl.flock(file, fcntl.LOCK_UN)
        except FileNotFoundError:
            pass
        except BlockingIOError:
            return True
        return False

    def release(self) -> None:
        if self._descriptor is not None:
            # Closing is not enough while a child being spawned shares the descriptor.
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
            os.close(self._descriptor)
            self._descriptor = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
