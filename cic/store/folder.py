"""One job's folder."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import orjson

from cic.base.files import FileLock, read_or_empty, remove, write_atomically
from cic.contract.errors import ErrorResult, Failure
from cic.store.records import FORMAT, Record

# Empty files: all that a process other than the lock's holder ever writes.
Mark = Literal["cancel", "read", "consumed", "applied"]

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

    def try_lock(self) -> FileLock | None:
        return FileLock.attempt(self.path / "lock")

    def is_locked(self) -> bool:
        return FileLock.is_held(self.path / "lock")

    def reserve_space(self) -> None:
        """Held until `shed`, so that a disk that fills up meanwhile still takes the result."""
        write_atomically(self.path / "reserve", bytes(_RESERVE_BYTES))

    def shed(self, *more: str) -> None:
        """Delete what only a running job needs."""
        for name in ("reserve", "tmp", "schema.json", *more):
            remove(self.path / name)

    def write_answers(self, texts: list[str]) -> None:
        """Codex's finished answers, in case the owner dies before it has made them a result."""
        write_atomically(self.path / "answers", "\0".join(texts).encode() + b"\0")

    def read_answers(self) -> list[str]:
        return read_or_empty(self.path / "answers").decode(errors="replace").split("\0")[:-1]

    def forget_answers(self) -> None:
        remove(self.path / "answers")

    def mark(self, mark: Mark) -> None:
        (self.path / mark).touch(0o600)

    def try_mark(self, mark: Mark) -> None:
        """For marks that only order eviction: a read must work on a read-only store."""
        with contextlib.suppress(OSError):
            self.mark(mark)

    def has(self, mark: Mark) -> bool:
        return (self.path / mark).exists()

    def write_record(self, record: Record) -> None:
        data = record.model_dump_json().encode()
        write_atomically(self.path / "record.json", data, durable=record.state != "running")

    def write_result(self, envelope: dict[str, Any]) -> None:
        # Indented, so that Claude can page through the file when an answer was cut.
        data = orjson.dumps(envelope, option=orjson.OPT_INDENT_2)
        write_atomically(self.result_path, data, durable=True)

    def read_record(self) -> Record:
        stored = self._read("record.json")
        if stored.get("format") != FORMAT:
            raise self._damaged("record.json", "is in a format that this release cannot read")
        try:
            record = Record.model_validate(stored)
        except ValueError:
            raise self._damaged("record.json", "holds values that make no sense") from None
        if record.job_id != self.job_id:
            raise self._damaged("record.json", "belongs to another job")
        return record

    def read_result(self) -> dict[str, Any]:
        stored = self._read("result.json")
        with contextlib.suppress(KeyError, ValueError):
            if stored["ok"] is not True:
                ErrorResult.model_validate(stored)
            if isinstance(stored["meta"], dict):
                return stored
        raise self._damaged("result.json", "is not a result")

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
