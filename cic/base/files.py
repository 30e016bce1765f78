"""Private files, atomic writes and locks."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from pathlib import Path
from typing import BinaryIO, Self


def create_private(path: Path) -> BinaryIO:
    return open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600))


def write_atomically(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Readers see the old content or the new. `durable` also survives a power cut."""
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


def remove(path: Path) -> None:
    """Delete a file, link or folder as far as possible, whatever modes were left on it."""
    with contextlib.suppress(OSError):
        if path.is_symlink() or not path.is_dir():
            path.unlink()
            return
        shutil.rmtree(path, ignore_errors=True)
        if path.exists():
            _open_up_all(path)
            shutil.rmtree(path, ignore_errors=True)


def open_up(folder: str | bytes | Path) -> None:
    """Let the owner list and change a folder."""
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(folder, 0o700)


def _open_up_all(top: Path) -> None:
    """Links are not followed."""
    folders = [str(top)]
    for folder in folders:
        open_up(folder)
        with os.scandir(folder) as entries:
            folders += [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]


class FileLock:
    """An exclusive `flock`. The kernel drops it when its holder dies, so held means alive."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor: int | None = descriptor

    @classmethod
    def attempt(cls, path: Path) -> Self | None:
        """The lock, or None if someone else has it."""
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have deleted the file after it was opened here.
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                return cls(descriptor)
        except (BlockingIOError, FileNotFoundError):
            pass
        except OSError:
            os.close(descriptor)
            raise
        os.close(descriptor)
        return None

    @staticmethod
    def is_held(path: Path) -> bool:
        """Needs no write access."""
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
