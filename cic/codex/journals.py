"""Keeping the journals of Codex's databases in place.

The last codex to close a database deletes its `-wal` file. If that happens just as the sandbox
is about to hide the file, the command fails to start. SQLite leaves the journal alone while any
other reader holds its shared lock, so cic holds one, as an idle Codex window does.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterable
from pathlib import Path

# From SQLite's file format: the bytes that readers lock, and the header's mark of WAL mode.
_SHARED_START, _SHARED_SIZE = 0x40000002, 510
_MODE_OFFSET, _WAL_MODE = 18, b"\2\2"


class JournalKeeper:
    def __init__(self) -> None:
        # Never closed: closing any descriptor of a file drops the process's lock on it.
        self._descriptors: dict[tuple[Path, int], int] = {}

    def keep(self, denied: Iterable[Path]) -> None:
        for database in (path for path in denied if path.suffix == ".sqlite"):
            with contextlib.suppress(OSError):  # Gone, or busy: the next run tries again.
                self._hold(database)

    def _hold(self, database: Path) -> None:
        key = (database, database.stat().st_ino)
        if key not in self._descriptors:
            self._descriptors[key] = os.open(database, os.O_RDONLY | os.O_NONBLOCK)
        descriptor = self._descriptors[key]
        # In any other mode, as while it is being made, a reader's lock would block writers.
        if os.pread(descriptor, 2, _MODE_OFFSET) == _WAL_MODE:
            fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, _SHARED_SIZE, _SHARED_START)
