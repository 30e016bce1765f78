"""Running git."""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import CompletedProcess
from typing import BinaryIO, Self

import trio

from cic.base import processes
from cic.contract.errors import Failure

# Every other GIT_ variable could point a command at another repository or start a program.
_HARMLESS = re.compile(r"GIT_(CONFIG_\w+|EXEC_PATH|CEILING_DIRECTORIES|DISCOVERY_\w+)")
_PINNED = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",  # Stops a lazy fetch on a git that predates the line above.
}
_NO_PROGRAMS = ("-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_MISSING = re.compile(
    r"unable to read (tree |sha1 file of .* |object )?\(?[0-9a-f]{40}|bad (tree )?object"
    r"|missing (blob|tree|object)|(invalid|cannot read) object|could not (fetch|read) [0-9a-f]{40}"
)


def split(output: bytes) -> list[bytes]:
    """The items of `-z` output."""
    return output.split(b"\0")[:-1]


def join(items: Iterable[bytes]) -> bytes:
    return b"".join(item + b"\0" for item in items)


def git_failure(command: str, stderr: bytes) -> Failure:
    text = stderr.decode(errors="replace").strip()
    if re.search("No space left|out of diskspace|Disk quota|Read-only file system", text):
        return Failure("store_unavailable", f"git {command} cannot write: {text}")
    if _MISSING.search(text):
        message = f"This clone lacks objects that are needed, and cic never fetches: {text}"
        return Failure("missing_objects", message)
    return Failure("worktree_error", f"git {command} failed: {text}")


@dataclass(frozen=True)
class Git:
    program: str
    cwd: Path
    env: Mapping[str, str]
    timeout: float

    @classmethod
    def at(cls, cwd: Path, timeout: float) -> Self:
        """Git with the user's own config. For commands that only read refs and config."""
        program = shutil.which("git")
        if not program:
            raise Failure("git_unavailable", "git is not on PATH.")
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or _HARMLESS.fullmatch(name)
        }
        return cls(os.path.abspath(program), cwd, kept | _PINNED, timeout)

    def with_env(self, **more: str | Path) -> Self:
        return replace(self, env={**self.env, **{name: str(value) for name, value in more.items()}})

    def without_index(self) -> Self:
        """For comparing trees: git would load the whole index first."""
        return self.with_env(GIT_INDEX_FILE="")

    def argv(self, *arguments: str | bytes) -> list[str | bytes]:
        return [self.program, *_NO_PROGRAMS, *arguments]

    async def attempt(
        self, *arguments: str | bytes, stdin: bytes = b"", stdout: BinaryIO | None = None
    ) -> CompletedProcess[bytes]:
        argv = self.argv(*arguments)
        with trio.move_on_after(self.timeout):
            try:
                return await processes.run(
                    argv, env=self.env, cwd=self.cwd, stdin=stdin, stdout=stdout
                )
            except OSError as error:
                message = f"git cannot start in {self.cwd}: {error.strerror}."
                raise Failure("worktree_error", message) from error
        message = f"git {arguments[0]!s} took over {self.timeout:g} s; raise GIT_TIMEOUT_SECONDS."
        raise Failure("worktree_error", message)

    async def __call__(
        self, *arguments: str | bytes, stdin: bytes = b"", stdout: BinaryIO | None = None
    ) -> bytes:
        done = await self.attempt(*arguments, stdin=stdin, stdout=stdout)
        if done.returncode:
            raise git_failure(str(arguments[0]), done.stderr)
        return done.stdout or b""

    async def line(self, *arguments: str | bytes, stdin: bytes = b"") -> str:
        return (await self(*arguments, stdin=stdin)).decode(errors="replace").strip()
