"""Marks, gates and namespaces for tests of what commands see."""

import contextlib
import shutil
import sys
from pathlib import Path

import pytest
import trio

from cic.codex.scripted_model import script
from cic.sandbox.namespace import Mount, Mounter
from tests.support.permissive import TIERS
from tests.support.world import CIC, CODEX, MODE, until, write

mounted_only = pytest.mark.skipif(MODE != "mounted", reason="needs mounted mode")
plain_only = pytest.mark.skipif(MODE != "plain", reason="needs plain mode")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's sandbox")

# More files than a folder may have and still be copied.
MANY = {f"many/{number}": "" for number in range(1100)}
PYTHON = Path(sys.executable).resolve()


def large(folder, files):
    return {f"{folder}/{name}": text for name, text in (MANY | files).items()}


def with_python(world):
    """Put this Python on the world's PATH, so that commands can run it."""
    world.env["PATH"] += f":{PYTHON.parent}"
    return PYTHON


def needs_codex(world, oldest):
    version = world.run(CODEX, "--version").stdout.split()[-1].decode()
    if [*map(int, version.split("."))] < [*map(int, oldest.split("."))]:
        pytest.skip(f"needs codex {oldest}")


def paused(world, server, tool, command, meanwhile, **arguments):
    """Run `command` after `meanwhile`, inside one sandboxed shell that started before it."""
    wait = 'until [ -e "$TMPDIR/go" ]; do sleep 0.05$((1 + 1)); done'
    arguments[TIERS[tool]] = script({"sh": f"{wait}; {command}"})
    job = server.call(f"{tool}_async", **arguments)
    until(lambda: "sleep 0.052 " in world.processes().values())
    meanwhile()
    for temp in world.trees.glob("*/tmp"):
        (temp / "go").touch()
    return server.call("codex_job_result", job_id=job["job_id"], wait_seconds=60)


@contextlib.contextmanager
def own_etc(world, files):
    """Give a command that runs `cic` where /etc also has these files."""
    etc = world.top / "etc"
    with contextlib.suppress(shutil.Error):  # Some are root's alone.
        shutil.copytree("/etc", etc, symlinks=True, ignore=shutil.ignore_patterns("codex"))
    for name in files:
        (etc / name).unlink(missing_ok=True)
    write(etc, files)

    async def mount():
        async with contextlib.aclosing(await Mounter.start()) as mounter:
            return await mounter.make([Mount("bind", Path("/etc"), etc)])

    namespace = trio.run(mount)

    def cic(*arguments, **settings):
        env = world.environment(**settings)
        return world.run(*namespace.enter(world.repo), CIC, *arguments, env=env, check=False)

    try:
        yield cic
    finally:
        trio.run(namespace.aclose)
