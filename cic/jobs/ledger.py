"""Each apply of a job's patch: where it went, and what taking it back needs."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from pydantic import Field

from cic.base.files import remove, write_atomically
from cic.base.paths import is_checkout, under
from cic.contract.common import Model
from cic.git.files import is_file
from cic.git.index import Change, Entry
from cic.store.folder import JobFolder

_FILE = "apply.json"
# The record's name while files are being written. An undo has such a record too, until it ends.
_UNFINISHED = "unfinished.json"


class Application(Model):
    # Holds this record, the `objects` of both trees, and the replaced `files`.
    folder: Path = Field(default=Path(), exclude=True)
    root: str
    before: str
    after: str
    # In hex: the patch's paths, and those that were written, which differ after a user's rename.
    paths: list[str]
    written: list[str] = Field(default_factory=list)
    # Set if the edits went into a commit, and not into the files.
    branch: str | None = None
    commit: str | None = None

    def is_in(self, root: Path) -> bool:
        """Say whether it changed this checkout's files, or those of one that has gone."""
        is_here = self.root == str(root) or not is_checkout(Path(self.root))
        return is_here and not self.branch

    def originals(self, changes: Iterable[Change]) -> dict[Entry, Path]:
        """Find the saved copy of each file that these changes from `before` replace."""
        copies = ((change.old, under(self.folder / "files", change.path)) for change in changes)
        return {entry: path for entry, path in copies if is_file(path)}

    def save(self, *, is_finished: bool = True) -> None:
        path = self.folder / (_FILE if is_finished else _UNFINISHED)
        write_atomically(path, self.model_dump_json().encode(), durable=True)

    def finish(self) -> None:
        (self.folder / _UNFINISHED).rename(self.folder / _FILE)

    def delete(self) -> None:
        for name in (_FILE, _UNFINISHED):
            remove(self.folder / name)
        remove(self.folder)


def to_hex(paths: Iterable[bytes]) -> list[str]:
    return sorted(path.hex() for path in paths)


def from_hex(names: Iterable[str]) -> set[bytes]:
    return {bytes.fromhex(name) for name in names}


def read_ledger(job: JobFolder) -> list[Application]:
    """List the job's applies, oldest first."""
    return _read(job, _FILE)


def read_unfinished(job: JobFolder) -> list[Application]:
    """List the job's applies and undos that were killed, or are writing now, oldest first."""
    return _read(job, _UNFINISHED)


def _read(job: JobFolder, name: str) -> list[Application]:
    entries = []
    for path in sorted(job.applies.glob(f"*/{name}")):
        with contextlib.suppress(OSError, ValueError):
            entries.append(Application.model_validate_json(path.read_bytes()))
            entries[-1].folder = path.parent
    return entries
