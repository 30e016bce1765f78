"""A made-up user: own HOME, CODEX_HOME, repository and store, with the real codex and git."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from codex_cli_bin import bundled_codex_path

from cic.codex.pins import toml
from tests.support.driver import Driver

CIC = str(Path(sys.executable).with_name("cic"))
# CIC_TEST_CODEX runs the suite on another build.
CODEX = os.environ.get("CIC_TEST_CODEX") or str(bundled_codex_path())
# CIC_TEST_MODE runs it in another scratch mode.
MODE = os.environ.get("CIC_TEST_MODE") or ("mounted" if sys.platform == "linux" else "plain")


def until(condition, seconds=30):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out waiting"
        time.sleep(0.02)
    return value


def write(root, files):
    """Create files from a {name: text or bytes} mapping."""
    for name, content in files.items():
        path = root / os.fsdecode(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


class World:
    def __init__(self, top, model):
        self.top, self.model = top.resolve(), model
        self.home, self.repo = self.top / "home", self.top / "repo"
        self.codex_home, self.state = self.home / ".codex", self.top / "state"
        self.jobs, self.trees = self.state / "cic/jobs", self.state / "cic/trees"
        self.log = self.top / "stderr.log"
        self._servers = []
        tools = (shutil.which(name) for name in ("git", "node", "uv"))
        folders = [*(str(Path(tool).parent) for tool in tools if tool), "/usr/bin", "/bin"]
        self.env = {
            "PATH": os.pathsep.join(dict.fromkeys(folders)),
            "HOME": str(self.home),
            "TMPDIR": str(self.top / "tmp"),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "CODEX_IN_CLAUDE_CODEX_BIN": CODEX,
            "CODEX_IN_CLAUDE_STATE_DIR": str(self.state),
            "CODEX_IN_CLAUDE_SCRATCH_MODE": MODE,
            **{name: value for name, value in os.environ.items() if name.startswith("COVERAGE_")},
        }
        (self.top / "tmp").mkdir()
        gitconfig = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"
        login = json.dumps({"auth_mode": "apikey", "OPENAI_API_KEY": "dummy"})
        write(self.home, {".gitconfig": gitconfig, ".codex/auth.json": login})
        self.configure_codex()
        self.repo.mkdir()
        self.git("init", "-q")
        self.commit({"a.txt": "one\n"})

    def configure_codex(self, extra=""):
        """`extra` is TOML: top-level keys first, then tables."""
        (self.codex_home / "config.toml").write_text(
            'model_provider = "scripted"\ncheck_for_update_on_startup = false\n'
            f"model_providers.scripted = {toml(self.model.provider)}\n"
            f"analytics.enabled = false\n{extra}\n"
        )

    def environment(self, env=None, **settings):
        """Settings go by their short names: max_parallel=1."""
        named = {f"CODEX_IN_CLAUDE_{name.upper()}": str(v) for name, v in settings.items()}
        return self.env | named | (env or {})

    def run(self, *argv, cwd=None, check=True, env=None, stdin=b""):
        done = subprocess.run(
            argv,
            cwd=cwd or self.repo,
            env=env or self.env,
            input=stdin,
            capture_output=True,
            check=False,
            timeout=120,
        )
        assert not (check and done.returncode), done.stderr.decode(errors="replace")
        return done

    def git(self, *arguments, **options):
        return self.run("git", *arguments, **options).stdout.decode(errors="replace").strip()

    def commit(self, files, message="change", cwd=None):
        write(cwd or self.repo, files)
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-q", "--allow-empty", "-m", message, cwd=cwd)
        return self.git("rev-parse", "HEAD", cwd=cwd)

    def cic(self, *arguments, cwd=None, stdin=b"", env=None, **settings):
        env = self.environment(env, **settings)
        return self.run(CIC, *arguments, cwd=cwd, check=False, env=env, stdin=stdin)

    def serve(self, *, cwd=None, env=None, client=None, **settings):
        """A new server. `client` holds Driver options; by default its one root is `cwd`."""
        cwd = cwd or self.repo
        with self.log.open("ab") as stderr:
            options = {"roots": [cwd], "stderr": stderr} | (client or {})
            driver = Driver(
                [CIC, "serve"], cwd=cwd, env=self.environment(env, **settings), **options
            )
        self._servers.append(driver)
        return driver

    def fake_codex(self, body):
        """A codex whose paid turns first run this sh text; "$CODEX" is the real one."""
        path = self.top / "fake-codex"
        path.write_text(
            f'#!/bin/sh\nCODEX="{CODEX}"\ncase "$*" in *" --ephemeral "*) ;;\n'
            f'"exec --json "*)\n{body}\n;; esac\nexec "$CODEX" "$@"\n'
        )
        path.chmod(0o755)
        return path

    def processes(self):
        """{pid: command line} of all that this world started and that still runs. Linux only."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                environment = (folder / "environ").read_bytes() + b"\0"
                if os.fsencode(self.top) + b"/" in environment.replace(b"\0", b"/"):
                    line = (folder / "cmdline").read_bytes().replace(b"\0", b" ")
                    found[int(folder.name)] = line.decode(errors="replace")
        return found

    def close(self):
        for driver in self._servers:
            driver.close()
        try:
            self._stop(signal.SIGTERM)
        except AssertionError:
            self._stop(signal.SIGKILL)
            raise

    def _stop(self, number):
        deadline = time.monotonic() + 0.5  # Time to exit unasked, and to save coverage data.
        while self.processes() and time.monotonic() < deadline:
            time.sleep(0.02)
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
        until(lambda: not self.processes(), 15)
