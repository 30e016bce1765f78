"""The real Claude Code in a made-up user's world, in print mode or on a terminal."""

import contextlib
import importlib.util
import json
import os
import pty
import re
import shutil
import subprocess
import termios
import threading
import time
from pathlib import Path

from tests.support.claude_model import say, use
from tests.support.world import until, write

PROJECT = Path(__file__).parents[2]
CLAUDE = str(Path(importlib.util.find_spec("claude_agent_sdk").origin).parent / "_bundled/claude")
PREFIX = "mcp__plugin_codex_codex__"
HOST_KEY = "key-of-the-host"

_SHIPPED = (
    ".python-version",
    ".claude-plugin",
    "plugin",
    "cic",
    "pyproject.toml",
    "README.md",
    "LICENSE",
)


def copy_project(folder):
    """What a clone holds of the product, with the working tree's edits."""
    folder.mkdir(parents=True)
    for name in _SHIPPED:
        if (PROJECT / name).is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(PROJECT / name, folder / name, ignore=ignore)
        else:
            shutil.copy(PROJECT / name, folder)
    return folder


class Claude:
    """The test speaks for the model, one turn at a time."""

    def __init__(self, world, model):
        self.world, self.model, self.process = world, model, None
        self.config = world.home / ".claude"
        self._output, self._terminal, self._reader = bytearray(), None, None
        self.env = world.env | {
            "TERM": "xterm-256color",
            "CLAUDE_CONFIG_DIR": str(self.config),
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{model.server_port}",
            "ANTHROPIC_API_KEY": HOST_KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
        }

    def manage(self, *arguments):
        done = self.world.run(CLAUDE, "plugin", *arguments, env=self.env, check=False)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()
        return done.stdout.decode()

    def start(self, *arguments, cwd=None, interactive=False):
        cwd = cwd or self.world.repo
        if interactive:
            self._skip_first_run_dialogs(cwd)
            self._terminal, theirs = pty.openpty()
            termios.tcsetwinsize(theirs, (50, 200))
        else:
            self._terminal, theirs = os.pipe()
        self._output.clear()
        self.process = subprocess.Popen(
            [CLAUDE, "--permission-mode", "manual", *arguments],
            cwd=cwd,
            env=self.env,
            stdin=theirs if interactive else subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def screen(self):
        return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", " ", self._output.decode(errors="replace"))

    def next_turn(self):
        """What the model is sent next."""
        with contextlib.suppress(AssertionError):
            until(lambda: self.model.waiting or self.process.poll() is not None, 60)
        assert self.model.waiting, self.screen[-3000:]
        return self.model.waiting[0][0]

    def use(self, name, /, **arguments):
        """Call a tool, and return the turn that brings its result."""
        self.next_turn()
        self.model.reply(use(PREFIX + name if name.startswith("codex_") else name, **arguments))
        return self.next_turn()

    def call(self, name, /, **arguments):
        return self.use(name, **arguments).envelope

    def end_turn(self, text="Done."):
        self.next_turn()
        self.model.reply(say(text))

    def await_server(self):
        """The first turn does not wait long for it, and no call waits for ever."""
        deadline = time.monotonic() + 40
        while PREFIX not in str(self.use("ToolSearch", query="codex").result):
            assert time.monotonic() < deadline, "the server did not connect"
            time.sleep(0.5)

    def await_screen(self, word):
        until(lambda: word in self.screen)

    def type(self, word):
        os.write(self._terminal, word.encode())
        self.await_screen(word)
        self.confirm()

    def confirm(self):
        os.write(self._terminal, b"\r")

    def finish(self):
        """Wait for it to exit, which it must do cleanly."""
        assert self.process.wait(60) == 0, self.screen[-3000:]
        self.close()

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self._reader.join(10)
            os.close(self._terminal)
            self.process = None

    def _read(self):
        with contextlib.suppress(OSError):
            while chunk := os.read(self._terminal, 65536):
                self._output += chunk

    def _skip_first_run_dialogs(self, cwd):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": [HOST_KEY], "rejected": []},
            "projects": {str(cwd): {"hasTrustDialogAccepted": True}},
        }
        if not (self.config / ".claude.json").exists():
            write(self.config, {".claude.json": json.dumps(state)})
