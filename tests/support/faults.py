"""Watching and hurting the processes and disks that a test has set up. Linux only."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from cic.codex.scripted_model import script
from tests.support.driver import Driver
from tests.support.world import CIC, until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

EDIT = {"sh": "echo kept > new.txt"}
HANG = {"sh": "sleep 987"}


def _parents():
    """{pid: parent} of all that runs; a zombie does not."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, ValueError):
            state, parent, *_ = path.read_bytes().rpartition(b") ")[2].split()
            if state != b"Z":
                found[int(path.parent.name)] = int(parent)
    return found


def descendants(pid):
    parents, found = _parents(), [pid]
    for ancestor in found:
        found += [child for child, parent in parents.items() if parent == ancestor]
    return found[1:]


def alive(pids):
    return set(pids) & _parents().keys()


def supervisor_of(server):
    return descendants(server.process.pid)[0]


def descriptors(pid):
    """Less the one that a server keeps on each of Codex's databases."""
    return sum(
        not os.path.realpath(fd).endswith(".sqlite") for fd in Path(f"/proc/{pid}/fd").iterdir()
    )


def memory_mib(pid, measure="VmRSS"):
    status = Path(f"/proc/{pid}/status").read_text()
    return round(int(re.search(rf"{measure}:\s*(\d+)", status)[1]) / 1024, 1)


def await_command(world, command="sleep 987", count=1):
    until(lambda: [*world.processes().values()].count(f"{command} ") >= count)


def start_stuck_delegate(world, server):
    """A background job that has edited a file and now sits in a command."""
    job_id = server.call("codex_delegate_async", task=script(EDIT, HANG))["job_id"]
    await_command(world)
    return job_id


def assert_has_the_edit(result, *, partial):
    assert (result["patch"]["files"], result["patch"]["partial"]) == (["new.txt"], partial)
    assert result["patch"]["applies_cleanly"]
    assert "+kept\n" in result["diff"]


class Disk:
    """A small tmpfs under the world's store, in a mount namespace of its own."""

    def __init__(self, world):
        self._world, self._servers = world, []
        world.state.mkdir()
        hold = 'mount -t tmpfs -o size=8m tmpfs "$0" && echo mounted && exec cat'
        self._holder = subprocess.Popen(
            ["sh", "-c", 'exec unshare -rm sh -c "$0" "$1"', hold, world.state],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.is_mounted = bool(self._holder.stdout.readline())
        self._enter = ["nsenter", f"-t{self._holder.pid}", "-U", "-m", "--preserve-credentials"]

    def sh(self, command):
        self._world.run(*self._enter, "sh", "-c", command, self._world.state)

    def fill(self):
        self.sh('cat /dev/zero >> "$0/filler"; true')

    def free(self):
        self.sh('rm "$0/filler"')

    def make_read_only(self):
        self.sh('mount --bind "$0" "$0" && mount -o remount,bind,ro "$0"')

    def make_writable(self):
        self.sh('umount "$0"')

    def serve(self):
        world = self._world
        # In the namespace everyone is root, and Codex would want root's own folder in /tmp.
        as_self = ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
        command = [*self._enter, *(as_self if os.getuid() else ()), CIC, "serve"]
        server = Driver(command, cwd="/", env=world.env, roots=[world.repo])
        self._servers.append(server)
        return server

    def close(self):
        for server in self._servers:
            server.close()
        self._holder.communicate()
