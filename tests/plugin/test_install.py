"""The plugin as a user gets it: from a git marketplace, installed by its own launcher."""

import functools
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cic import __version__
from cic.codex.scripted_model import script
from tests.support.claude import HOST_KEY, PREFIX, copy_project
from tests.support.driver import Driver
from tests.support.world import until, write

# A project whose own Python set-up would break the server, were it heeded.
PYTHON_PROJECT = {
    "pyproject.toml": '[project]\nname = "theirs"\nversion = "1"\ndependencies = ["absent"]\n',
    "uv.toml": 'required-version = "==0.0.1"\n',
    ".python-version": "3.8\n",
    "cic/__init__.py": "raise SystemExit('their cic')\n",
    "trio.py": "raise SystemExit('their trio')\n",
    "pins.txt": "mcp==0.0.1\n",
}


@pytest.fixture
def offline_uv(world):
    """Variables that let uv install from the cache that `uv sync` filled."""
    cache = subprocess.run(["uv", "cache", "dir"], capture_output=True, text=True, check=True)
    index = {k: v for k, v in os.environ.items() if k in ("UV_DEFAULT_INDEX", "UV_INDEX_URL")}
    return index | {
        "UV_OFFLINE": "1",
        "UV_CACHE_DIR": cache.stdout.strip(),
        "PATH": f"{Path(sys.base_prefix, 'bin')}:{world.env['PATH']}",
    }


class GitHandler(BaseHTTPRequestHandler):
    """Git's smart protocol, which the host's shallow clone needs."""

    def __init__(self, world, repository, *arguments):
        self.upload = functools.partial(world.run, "git", "upload-pack", "--stateless-rpc")
        self.repository = repository
        super().__init__(*arguments)

    def do_GET(self):
        refs = self.upload("--advertise-refs", self.repository).stdout
        self.reply("advertisement", b"001e# service=git-upload-pack\n0000" + refs)

    def do_POST(self):
        wanted = self.rfile.read(int(self.headers["Content-Length"]))
        self.reply("result", self.upload(self.repository, stdin=wanted, check=False).stdout)

    def reply(self, kind, body):
        self.send_response(200)
        self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def install_from_git(world, claude, *options):
    source = copy_project(world.top / "marketplace")
    world.git("init", "-q", cwd=source)
    world.commit({}, cwd=source)
    handler = functools.partial(GitHandler, world, source)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        claude.manage("marketplace", "add", f"http://127.0.0.1:{server.server_port}/cic.git")
        claude.manage("install", "codex@codex-in-claude", *options)
        server.shutdown()
    shutil.rmtree(source)


def test_delegate_poll_apply_and_cancel_through_the_installed_plugin(
    world, model, claude, offline_uv
):
    world.commit(PYTHON_PROJECT)
    spy = world.fake_codex(f'env > "{world.top}/codex.env"')
    claude.env |= offline_uv | {"CODEX_IN_CLAUDE_CODEX_BIN": str(spy)}
    install_from_git(world, claude, "--config", "allow_apply=true")
    claude.start("-p", "Delegate.", "--allowedTools", f"{PREFIX}*", "Bash", "Skill")
    claude.await_server()

    task = script({"sh": "echo two >> a.txt; echo '<new>' > b.txt; env"})
    first = claude.call("codex_delegate_async", task=task, verify="grep two a.txt")["job_id"]
    claude.call("codex_job_status", job_id=first)
    assert claude.call("codex_job_status", job_id=first, wait_seconds=60)["status"] == "done"
    result = claude.call("codex_job_result", job_id=first)
    assert result["verification"]["exit_code"] == 0
    assert world.git("status", "--porcelain") == ""
    claude.use("Bash", command=result["patch"]["apply_command"])
    assert (world.repo / "a.txt").read_text() == "one\ntwo\n"
    assert (world.repo / "b.txt").read_text() == "<new>\n"

    task = script({"sh": "echo early > c.txt; echo $((6 * 111))-marks"}, {"sh": "sleep 600"})
    second = claude.call("codex_delegate_async", task=task)["job_id"]
    until(lambda: model.was_sent("666-marks"))
    assert claude.call("codex_job_cancel", job_id=second)["status"] == "cancelled"
    cancelled = claude.call("codex_job_result", job_id=second)
    assert (cancelled["error"]["code"], cancelled["patch"]["files"]) == ("job_cancelled", ["c.txt"])
    assert not (world.repo / "c.txt").exists()
    assert claude.call("codex_apply", job_id=second)["files"] == ["c.txt"]
    assert (world.repo / "c.txt").read_text() == "early\n"

    given_to_codex = (world.top / "codex.env").read_text()
    assert HOST_KEY not in given_to_codex
    assert "/plugins/" not in given_to_codex
    assert not model.was_sent(HOST_KEY)

    skill = claude.use("Skill", skill="codex:collaborating-with-codex").text
    fallback = re.search(r"```sh\n(.*?)```", skill, re.DOTALL)[1]
    assert f"/plugins/cache/codex-in-claude/codex/{__version__}/" in fallback
    command = fallback.replace("The question.", script({"say": "From the shell."}))
    assert "From the shell." in claude.use("Bash", command=command).text

    claude.end_turn()
    claude.finish()
    until(lambda: not world.processes())


def test_the_launcher_installs_once_a_version_whatever_the_users_project(world, offline_uv):
    write(world.repo, PYTHON_PROJECT)
    data, old = world.top / "plugin data", copy_project(world.top / "old version")
    env = world.env | offline_uv | {"CLAUDE_PLUGIN_DATA": str(data)}
    env |= {"UV_PYTHON": "3.8", "UV_FROZEN": "1", "UV_REQUIRE_HASHES": "1", "UV_SYSTEM_PYTHON": "1"}
    env |= {"UV_CONSTRAINT": str(world.repo / "pins.txt"), "PYTHONPATH": str(world.repo)}
    env |= {"VIRTUAL_ENV": str(world.repo / ".venv"), "UV_PROJECT_ENVIRONMENT": ".venv"}
    before = world.git("status", "--porcelain", "--ignored")

    def version(root, **changes):
        command = ("sh", root / "plugin/cic.sh", "--version")
        done = world.run(*command, env=env | changes, check=False)
        return done.stdout.decode().split()[-1] if done.stdout else done.stderr.decode()

    tools = world.top / "tools"
    tools.mkdir()
    for name in ("sh", "dirname", "cat", "cksum"):
        (tools / name).symlink_to(shutil.which(name))
    assert "needs uv" in version(old, PATH=str(tools))
    assert "network" in version(old, UV_CACHE_DIR=str(world.top / "empty")).lower()
    assert list(data.iterdir()) == []

    with ThreadPoolExecutor() as sessions:
        assert list(sessions.map(version, [old, old])) == [__version__, __version__]
    assert version(old, PATH=str(tools)) == __version__

    def offers_apply(**changes):
        env_now = env | {"CLAUDE_PLUGIN_OPTION_ALLOW_APPLY": "false"} | changes
        with Driver(["sh", old / "plugin/cic.sh", "serve"], cwd=world.repo, env=env_now) as server:
            return "codex_apply" in [tool["name"] for tool in server.tools]

    assert not offers_apply()
    assert offers_apply(CODEX_IN_CLAUDE_ALLOW_APPLY="1")

    new = copy_project(world.top / "new version")
    write(new, {"cic/__init__.py": '__version__ = "99.0"\n'})
    shutil.rmtree(old)
    shipped = sorted(new.rglob("*"))
    world.run("chmod", "-R", "a-w", new)
    try:
        assert version(new) == "99.0"
    finally:
        world.run("chmod", "-R", "u+w", new)
    assert os.geteuid() == 0 or sorted(new.rglob("*")) == shipped
    assert {(folder / "source").resolve() for folder in data.iterdir()} == {new}
    installed = {path.name for path in data.glob("venv-*/lib/*/site-packages/*")}
    assert "trio" in installed
    assert not installed & {"pytest", "codex_cli_bin", "claude_agent_sdk"}
    assert world.git("status", "--porcelain", "--ignored") == before
