"""A mount namespace that lasts for one run. Each codex joins it, and nests its sandbox inside."""

import contextlib
import marshal
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Literal, NamedTuple, Self

import trio

from cic.base.tasks import in_thread

_SCRIPT = Path(__file__).with_name("make_mounts.py")
_SECONDS = 30


class CannotMount(Exception):
    """The reason why a run needs `plain` mode."""


class Mount(NamedTuple):
    # A pin makes a folder a mount point, so that no command can rename or replace it.
    kind: Literal["tmpfs", "pin", "bind", "overlay"]
    target: Path
    source: Path | None = None
    hidden: Sequence[Path] = ()
    # An overlay's upper and work folders. Without them it is read-only.
    layers: tuple[Path, Path] | None = None


@dataclass
class Namespace:
    """Lives in two descriptors of this process, so it needs no process and cannot outlive us."""

    descriptors: list[int]
    # The overlays that could not be made. Their targets show whatever lies beneath.
    failed: list[Mount]

    def enter(self, cwd: Path) -> list[str]:
        """Give the start of a command line that runs the rest in here, as the same process."""
        user, mounts = (f"/proc/{os.getpid()}/fd/{number}" for number in self.descriptors)
        nsenter = [_nsenter(), f"--user={user}", f"--mount={mounts}", "--preserve-credentials"]
        return [*nsenter, *in_folder(cwd)]

    async def aclose(self) -> None:
        """Close the descriptors, also when cancelled. The last one unmounts everything."""
        with trio.CancelScope(shield=True):
            while self.descriptors:
                await in_thread(os.close, self.descriptors.pop())


def in_folder(cwd: Path) -> list[str]:
    """Give the start of a command line that runs the rest in `cwd`."""
    return ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(cwd)]


def _nsenter() -> str:
    if found := shutil.which("nsenter", path=os.defpath) or shutil.which("nsenter"):
        return found
    raise CannotMount("nsenter, from util-linux, is not installed")


class Mounter:
    """The process that makes one namespace. Start it early: Python takes longer than the mounts."""

    def __init__(self, process: trio.Process) -> None:
        assert process.stdin
        assert process.stdout
        self._process, self._stdin, self._stdout = process, process.stdin, process.stdout

    @classmethod
    async def start(cls) -> Self:
        _nsenter()
        argv = [sys.executable, "-I", "-S", str(_SCRIPT)]
        process = await trio.lowlevel.open_process(
            argv, env={}, cwd="/", stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
        )
        return cls(process)

    async def make(self, mounts: Sequence[Mount]) -> Namespace:
        """Make these mounts in order. Every source is opened before the first is made."""
        reply: list[bool] | str = "the mounts were not made in time"
        with trio.move_on_after(_SECONDS), contextlib.suppress(trio.BrokenResourceError, EOFError):
            await self._stdin.send_all(marshal.dumps([*map(_step, mounts)]))
            reply = marshal.loads(b"".join([chunk async for chunk in self._stdout]))
        if isinstance(reply, str):
            raise CannotMount(f"mounting failed ({reply})")
        paths = (f"/proc/{self._process.pid}/ns/{kind}" for kind in ("user", "mnt"))
        failed = [mount for mount, is_made in zip(mounts, reply, strict=True) if not is_made]
        return Namespace([os.open(path, os.O_RDONLY) for path in paths], failed)

    async def aclose(self) -> None:
        self._process.kill()
        with trio.CancelScope(shield=True):
            await self._stdin.aclose()
            await self._stdout.aclose()
            await self._process.wait()


def _step(mount: Mount) -> tuple[str, bytes, bytes, list[bytes], bytes, bytes]:
    source = bytes(mount.source) if mount.source else b""
    hidden = [bytes(path)[len(source) + 1 :] for path in mount.hidden]
    upper, work = map(bytes, mount.layers) if mount.layers else (b"", b"")
    return mount.kind, source, bytes(mount.target), hidden, upper, work
