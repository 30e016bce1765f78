"""A codex that has passed its checks for one sandbox, and the commands that start it."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import orjson

from cic.base.files import write_atomically
from cic.base.paths import relocate
from cic.codex import pins
from cic.codex.build import Build
from cic.codex.context import in_context
from cic.codex.pins import Sandbox, Turn
from cic.contract.common import Omission, ScratchMode
from cic.contract.errors import Failure


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path
    stdin: bytes = b""


@dataclass(frozen=True)
class Launch:
    build: Build
    sandbox: Sandbox
    env: Mapping[str, str]
    helper_env: Mapping[str, str]
    mcp_servers_off: Sequence[str]
    project: Path
    mode: ScratchMode = "plain"
    left_out: Sequence[Omission] = ()
    security_warnings: Sequence[str] = ()
    compat_warnings: Sequence[str] = ()

    def turn_command(self, turn: Turn) -> Command:
        """Build one paid turn. The prompt gains what the model must know about its sandbox."""
        turn = in_context(turn, self.build, self.sandbox)
        schema = self.sandbox.temp.with_name("schema.json") if turn.schema else None
        if schema:
            write_atomically(schema, orjson.dumps(turn.schema))
        argv = pins.exec_argv(self.build, self.sandbox, turn, self.mcp_servers_off, schema)
        return Command(argv, self.env, self.sandbox.cwd, turn.prompt.encode(errors="replace"))

    def shell_command(self, command: str) -> Command:
        """Build one free shell command, under the same rules as the model's."""
        shell = shutil.which("bash") or "/bin/sh"
        argv = pins.sandbox_argv(self.build, self.sandbox, [shell, "-c", "--", command])
        return Command(argv, self.helper_env, self.sandbox.cwd)

    def overridden_pin(self, warning: str) -> Failure | None:
        """Say whether this warning from codex means that the turn must be stopped at once."""
        is_overridden = "is disallowed by requirements" in warning
        return Failure("blocked_by_policy", f"Codex: {warning}") if is_overridden else None

    def in_user_paths(self, text: str) -> str:
        """Rewrite the copy's paths as the user's own."""
        return relocate(text, {self.sandbox.root: self.project}, is_unique=True)

    async def aclose(self) -> None:
        """Release the sandbox. Call it once nothing runs there, before its tree is returned."""
