"""The throwaway repository and Codex home that the selftest runs in."""

import os
import secrets
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from cic.codex.home_copy import LOGIN_VARIABLES, copy_home
from cic.codex.scripted_model import ScriptedModel
from cic.config import variable
from cic.git.command import Git

PLANTED_VARIABLE = "CIC_SELFTEST_DATABASE_URL"
PYTHON = Path(sys.executable).resolve()
SOURCE = "def mean(numbers):\n    return sum(numbers) / len(numbers)\n"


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
        trap = ["/bin/sh", "-c", 'echo > "$0"', str(self.program_mark)]
        env = copy_home(self.top / "codex", model.provider, trap, with_user_config=with_user_config)
        settings = map(
            variable, ("isolation", "mcp_servers", "log_file", "untracked", "allow_hosts")
        )
        for name in (*settings, *LOGIN_VARIABLES):
            os.environ.pop(name, None)
        os.environ.update(env)
        # Puts this Python on the allow-list.
        os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{PYTHON.parent}"
        os.environ[PLANTED_VARIABLE] = self.variable_secret

    def _make_repository(self) -> None:
        self.repository.mkdir()
        (self.repository / "stats.py").write_text(SOURCE)
        (self.repository / ".gitignore").write_text(".env\n")
        (self.repository / ".env").write_text(f"{self.file_secret}\n")
        git = Git.at(self.repository, 60).with_env(GIT_CONFIG_GLOBAL=os.devnull)
        subprocess.run(
            [git.program, "init", "-q", "--template="], cwd=git.cwd, env=git.env, check=True
        )
