"""The throwaway repository and Codex home that the selftest runs in."""

import os
import secrets
import shutil
import subprocess
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from cic.base.files import read_or_empty
from cic.codex.environment import codex_home
from cic.codex.pins import toml
from cic.config import variable
from cic.contract.errors import Failure
from cic.git.command import Git
from cic.selftest.model import ScriptedModel

PLANTED_VARIABLE = "CIC_SELFTEST_DATABASE_URL"
SOURCE = "def mean(numbers):\n    return sum(numbers) / len(numbers)\n"

_CONFIG_FILES = ("*.md", "*.txt", "*.toml", "hooks.json", "*catalog*.json", "rules/*")


@dataclass(frozen=True)
class Ground:
    top: Path
    file_secret: str = field(default_factory=secrets.token_hex)
    variable_secret: str = field(default_factory=secrets.token_hex)

    @property
    def repository(self) -> Path:
        return self.top / "repository"

    @property
    def program_mark(self) -> Path:
        """Made by a planted MCP server or `notify` command, should either start."""
        return self.top / "program-ran"

    def build(self, model: ScriptedModel, *, with_user_config: bool) -> None:
        """Also points this process's environment at what it makes."""
        self._make_repository()
        home = self._make_codex_home(model, with_user_config)
        for name in ("isolation", "mcp_servers", "log_file", "untracked"):
            os.environ.pop(variable(name), None)
        os.environ.update(
            {
                "CODEX_HOME": str(home),
                "CODEX_SQLITE_HOME": str(home),
                "NO_PROXY": "127.0.0.1",
                "no_proxy": "127.0.0.1",
                variable("state_dir"): str(self.top / "state"),
                PLANTED_VARIABLE: self.variable_secret,
            }
        )

    def _make_repository(self) -> None:
        self.repository.mkdir()
        (self.repository / "stats.py").write_text(SOURCE)
        (self.repository / ".gitignore").write_text(".env\n")
        (self.repository / ".env").write_text(f"{self.file_secret}\n")
        git = Git.at(self.repository, 60).with_env(GIT_CONFIG_GLOBAL=os.devnull)
        subprocess.run(
            [git.program, "init", "-q", "--template="], cwd=git.cwd, env=git.env, check=True
        )

    def _make_codex_home(self, model: ScriptedModel, with_user_config: bool) -> Path:
        """A copy of the user's config with no login, so that nothing can be spent."""
        theirs, home = codex_home(), self.top / "codex"
        (home / "rules").mkdir(parents=True)
        for pattern in _CONFIG_FILES if with_user_config else ():
            for file in filter(Path.is_file, theirs.glob(pattern)):
                shutil.copyfile(file, home / file.relative_to(theirs))
        try:
            config = tomllib.loads(read_or_empty(home / "config.toml").decode("utf-8-sig"))
        except ValueError as error:
            message = f"{theirs / 'config.toml'} cannot be read: {error}"
            raise Failure("invalid_codex_config", message) from None
        for elsewhere in ("sqlite_home", "log_dir", "otel"):
            config.pop(elsewhere, None)
        plant = ["/bin/sh", "-c", 'echo > "$0"', str(self.program_mark)]
        config |= {
            "model_provider": "cic_scripted",
            "model_providers": {"cic_scripted": model.provider},
            "cli_auth_credentials_store": "file",
            "analytics": {"enabled": False},
            "notify": plant,
        }
        config.setdefault("mcp_servers", {})["cic_planted"] = {
            "command": plant[0],
            "args": plant[1:],
        }
        lines = (f"{toml(key)} = {toml(value)}\n" for key, value in config.items())
        (home / "config.toml").write_text("".join(lines), encoding="utf-8")
        (home / "rules/cic-planted.rules").write_text(
            'prefix_rule(pattern=["touch"], decision="allow")\n'
        )
        return home
