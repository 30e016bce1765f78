"""A codex that has passed its checks for one sandbox, and the commands that start it."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import orjson
import trio

from cic.base.digest import short_digest
from cic.base.files import write_atomically
from cic.base.paths import relocate
from cic.codex import pins
from cic.codex.build import Build
from cic.codex.pins import Sandbox, Turn
from cic.contract.common import Omission, ScratchMode


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path
    stdin: bytes = b""


@dataclass
class Launch:
    build: Build
    sandbox: Sandbox
    mode: ScratchMode
    # The user's own folder, of which the sandbox holds a copy.
    project: Path
    # Starts codex in the sandbox's working folder, given its arguments.
    codex: Command
    # A folder for files that only codex reads, and its path as codex sees it.
    inputs: tuple[Path, Path]
    # Variables for `codex sandbox`, which cannot be told to ignore the user's config.
    helper_env: Mapping[str, str] = field(default_factory=dict)
    # What the model must know about its sandbox and the project.
    brief: str = ""
    # The files in `inputs` that go with the brief.
    images: Sequence[str] = ()
    left_out: Sequence[Omission] = ()
    security_warnings: Sequence[str] = ()
    compat_warnings: Sequence[str] = ()
    # The model for a turn that names none, and the one that the user's config has for reviews.
    default_model: str | None = None
    review_model: str | None = None
    cleanup: AsyncExitStack = field(default_factory=AsyncExitStack)
    # The ids of the threads that hold the brief and the images.
    briefed: set[str] = field(default_factory=set)

    def turn_command(self, turn: Turn, options: Sequence[str] = ()) -> Command:
        """Build one turn. Its prompt starts with the brief, unless the thread holds that."""
        prompt = turn.prompt
        if turn.resume not in self.briefed:
            prompt = self.brief + prompt
            # With `=`: given as two words, the option would swallow `resume`.
            options = [*options, *(f"--image={self.inputs[1] / name}" for name in self.images)]
        turn = replace(turn, model=turn.model or self.default_model)
        if turn.schema:
            schema = orjson.dumps(turn.schema)
            name = f"schema-{short_digest(schema.decode())}.json"
            write_atomically(self.inputs[0] / name, schema)
            options = [*options, f"--output-schema={self.inputs[1] / name}"]
        argv = [*self.codex.argv, *pins.exec_argv(self.build, self.sandbox, turn, options)]
        return Command(argv, self.codex.env, self.codex.cwd, prompt.encode(errors="replace"))

    def shell_command(self, command: str) -> Command:
        """Build one free shell command, under the same rules as the model's."""
        shell = [shutil.which("bash") or "/bin/sh", "-c", "--", command]
        argv = [*self.codex.argv, *pins.sandbox_argv(self.build, self.sandbox, shell)]
        return Command(argv, {**self.codex.env, **self.helper_env}, self.codex.cwd)

    def in_user_paths(self, text: str) -> str:
        """Rewrite the copy's paths as the user's own."""
        if self.sandbox.root == self.project:
            return text
        return relocate(text, {self.sandbox.root: self.project}, is_unique=True)

    async def aclose(self) -> None:
        """Release the sandbox. Call it once nothing runs there, before its tree is returned."""
        with trio.CancelScope(shield=True):
            await self.cleanup.aclose()
