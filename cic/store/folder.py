"""One job's folder, and the name of every file in it."""

import contextlib
import os
import time
import uuid
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import orjson

from cic.base.files import FileLock, read_or_empty, remove, write_atomically
from cic.contract.common import Step
from cic.contract.errors import Failure
from cic.contract.outcome import Outcome
from cic.store.records import FORMAT, Record, migrated

# Small files, which a process may write without holding the lock.
PatchMark = Literal["applied", "partly_applied", "discarded", "replaced", "settled"]
Mark = Literal["cancel", "read", "consumed", "repacked", "thinned", PatchMark]

SHADOW, COPY_SHADOW = "git", "copy.git"
_RESERVE_BYTES = 256 * 2**10


def not_found() -> Failure:
    message = "No such job: the id is wrong, or the job has expired or been consumed."
    return Failure("job_not_found", message, arguments={"all_workspaces": True})


@dataclass(frozen=True)
class JobFolder:
    path: Path

    @property
    def job_id(self) -> str:
        return self.path.name

    @property
    def result_path(self) -> Path:
        return self.path / "result.json"

    @property
    def patch_path(self) -> Path:
        return self.path / "changes.patch"

    @property
    def baseline_path(self) -> Path:
        return self.path / "baseline.json"

    @property
    def review_path(self) -> Path:
        return self.path / "review.json"

    @property
    def not_in_patch_path(self) -> Path:
        return self.path / "uncarried.json"

    @property
    def saved_files(self) -> Path:
        return self.path / "files"

    @property
    def side_patches(self) -> Path:
        return self.path / "side"

    @property
    def applies(self) -> Path:
        return self.path / "applies"

    @property
    def shadow(self) -> Path:
        return self.path / SHADOW

    @property
    def temp(self) -> Path:
        return self.path / "tmp"

    def sibling(self, job_id: str) -> JobFolder:
        """Give the folder of another job of the same store."""
        return JobFolder(self.path.with_name(job_id))

    def try_lock(self) -> FileLock | None:
        return FileLock.attempt(self.path / "lock")

    def is_locked(self) -> bool:
        return FileLock.is_held(self.path / "lock")

    def reserve_space(self) -> None:
        """Hold space until `shed`, so that a disk that fills up meanwhile takes the result."""
        write_atomically(self.path / "reserve", bytes(_RESERVE_BYTES))

    def shed(self, *more: str) -> None:
        """Delete what only a running job needs."""
        for name in ("reserve", "tmp", *more):
            remove(self.path / name)

    def write_spec(self, arguments: dict[str, Any]) -> None:
        write_atomically(self.path / "spec.json", orjson.dumps(arguments))

    def read_spec(self) -> dict[str, Any] | None:
        with contextlib.suppress(Failure):
            return self._read("spec.json")
        return None

    def write_answers(self, texts: list[str], *, are_final: bool) -> None:
        """Store Codex's answers, each ended by a NUL. A last byte says that it works on."""
        data = "".join(f"{text}\0" for text in texts) + ("" if are_final else "+")
        write_atomically(self.path / "answers", data.encode())

    def read_answers(self) -> tuple[list[str], bool]:
        """Return the stored answers, and whether Codex had finished."""
        *texts, more = read_or_empty(self.path / "answers").decode(errors="replace").split("\0")
        return texts, bool(texts) and not more

    def forget_answers(self) -> None:
        remove(self.path / "answers")

    def append_step(self, step: Step) -> int:
        """Add a line to the log, and return its size. A write that fails leaves no part of it."""
        line = step.model_dump_json().encode() + b"\n"
        descriptor = os.open(self.path / "steps.jsonl", os.O_WRONLY | os.O_CREAT, 0o600)
        with open(descriptor, "wb", buffering=0) as file:
            end = file.seek(0, os.SEEK_END)
            if file.write(line) < len(line):
                file.truncate(end)
                raise OSError("the disk is full")
        return len(line)

    def read_steps(self, offset: int = 0) -> Iterator[tuple[Step, int]]:
        """Yield the log's steps from this byte on, each with the offset of the next."""
        with contextlib.suppress(FileNotFoundError), (self.path / "steps.jsonl").open("rb") as file:
            file.seek(offset)
            for line in file:
                if not line.endswith(b"\n"):  # Still being written.
                    return
                offset += len(line)
                with contextlib.suppress(ValueError):
                    yield Step.model_validate_json(line), offset

    def open_corrections(self) -> None:
        (self.path / "corrections").mkdir(mode=0o700)

    def add_correction(self, text: str) -> bool:
        """Leave a correction for the job's owner. False if the job takes no more."""
        name = f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}"
        try:
            write_atomically(self.path / name, text.encode())
            (self.path / name).rename(self.path / "corrections" / name)
        except FileNotFoundError:
            return False
        finally:
            remove(self.path / name)
        return True

    def read_corrections(self, known: Container[Path] = ()) -> dict[Path, str]:
        """Return the undelivered corrections that are not `known`, oldest first."""
        with contextlib.suppress(OSError):
            paths = sorted((self.path / "corrections").iterdir())
            found = {path: read_or_empty(path) for path in paths if path not in known}
            return {path: data.decode(errors="replace") for path, data in found.items() if data}
        return {}

    def close_corrections(self) -> None:
        """Remove their folder if it is empty. That is atomic, so none is accepted and then lost."""
        with contextlib.suppress(OSError):
            (self.path / "corrections").rmdir()

    def mark(self, mark: Mark, by: str = "") -> None:
        """Set a mark. `by` is the id of the job that caused it."""
        if by:
            write_atomically(self.path / mark, by.encode())
        else:
            (self.path / mark).touch(0o600)

    def marked_by(self, mark: Mark) -> str:
        return read_or_empty(self.path / mark).decode(errors="replace")

    def unmark(self, mark: Mark) -> None:
        remove(self.path / mark)

    def try_mark(self, mark: Mark) -> None:
        """Mark if the store allows it: reading a job must work on a read-only store."""
        with contextlib.suppress(OSError):
            self.mark(mark)

    def has(self, mark: Mark) -> bool:
        return os.path.exists(self.path / mark)

    def write_record(self, record: Record) -> None:
        data = record.model_dump_json().encode()
        write_atomically(self.path / "record.json", data, durable=record.state != "running")

    def write_result(self, outcome: Outcome) -> None:
        # Indented, so that Claude can page through the file when an answer was cut.
        data = orjson.dumps(outcome.envelope(), option=orjson.OPT_INDENT_2)
        write_atomically(self.result_path, data, durable=True)

    def read_record(self) -> Record:
        stored = self._read("record.json")
        if stored.get("format") != FORMAT:
            raise self._damaged("record.json", "is in a format that this release cannot read")
        try:
            record = Record.model_validate(migrated(stored))
        except ValueError:
            raise self._damaged("record.json", "holds values that make no sense") from None
        if record.job_id != self.job_id:
            raise self._damaged("record.json", "belongs to another job")
        return record

    def read_result(self) -> Outcome:
        try:
            return Outcome.parse(self._read("result.json"))
        except KeyError, TypeError, ValueError:
            raise self._damaged("result.json", "is not a result") from None

    def is_from_another_release(self) -> bool:
        with contextlib.suppress(Failure):
            return bool(self._read("record.json").get("format", FORMAT) != FORMAT)
        return False

    def _read(self, name: str) -> dict[str, Any]:
        try:
            stored = orjson.loads((self.path / name).read_bytes())
        except OSError as error:
            if not self.path.exists():
                raise not_found() from None
            raise self._damaged(name, f"cannot be read ({error.strerror})") from None
        except ValueError:
            stored = None
        if not isinstance(stored, dict):
            raise self._damaged(name, "is truncated or not a JSON object")
        return stored

    def _damaged(self, name: str, how: str) -> Failure:
        return Failure("job_damaged", f"The job's {name} {how}. Its files are in {self.path}.")
