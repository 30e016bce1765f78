"""A wrapper around bubblewrap that gives each command a network of its own, with only a loopback.

Codex's proxy does that too, but it costs every command a tenth of a second, and its seccomp filter
forbids listing the network interfaces, without which ZeroMQ and some Node tools abort. With the
wrapper, Codex is told that the network is open. So the wrapper comes first on PATH, and is mounted
over every other bubblewrap: whichever Codex picks, a command is either cut off or does not start.
"""

import errno
import os
import platform
import re
import shlex
import shutil
import socket
import struct
from collections.abc import Iterable
from pathlib import Path

from cic.base.files import read_or_empty
from cic.base.paths import real

# Codex passes over a bubblewrap that lies in a command's working folder. So the wrapper is on PATH
# a second time, from here: a folder that every Linux has, no build needs, and only `/` also holds.
SECOND_PLACE = Path("/sys/firmware")

# It takes that folder off PATH again, or commands would think that bubblewrap is installed.
# It needs bash, since Codex may be using every descriptor that sh can name.
_SCRIPT = f"""PATH=${{PATH/"{SECOND_PLACE}:"}}
exec {{fd}}< {SECOND_PLACE}/filter &&
exec -a bwrap {SECOND_PLACE}/real --unshare-net --add-seccomp-fd $fd "$@"
"""

# Before each command, Codex starts a sandbox for `true`, to learn whether /proc can be mounted.
_SKIP_TRIAL = "[[ ${!#} == /usr/bin/true ]] && exit\n"
# Just after the empty root is made, so that any mount of Codex's can cover them.
_ADD_LINKS = """for ((i = 1; i < $#; i++)); do
  [[ ${@:i:2} == "--tmpfs /" ]] && set -- "${@:1:i+1}" LINKS "${@:i+2}" && break
done
"""
_ANSWER_PROBES = Path(__file__).with_name("answer_probes.sh").read_text()
_MOUNTS = Path("/proc/self/mountinfo")

# For each machine that Codex supports: its audit architecture, `socket` and `socketpair`.
_MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
_IO_URING_SETUP, _FIRST_X32_CALL = 425, 0x40000000
_AF_NETLINK, _NETLINK_ROUTE, _NETLINK_SOCK_DIAG = 16, 0, 4
# Classic BPF, and the offsets in `struct seccomp_data`.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_CALL, _ARCHITECTURE, _FAMILY, _TYPE, _PROTOCOL = 0, 4, 16, 24, 32
_ALLOW, _REFUSE = 0x7FFF0000, 0x50000 | errno.EPERM


def find_bubblewraps(package: Path, on_path: Iterable[Path]) -> list[Path]:
    """List each one that Codex could run, its own first. Empty where no wrapper can be made."""
    if not (_bash() and platform.machine() in _MACHINES and SECOND_PLACE.is_dir()):
        return []
    folders = (package / "codex-resources", package.parent, *on_path)
    files = (folder / "bwrap" for folder in folders if folder.is_absolute())
    return [*dict.fromkeys(map(real, filter(os.path.isfile, files)))]


def write_wrapper(folder: Path, links: Iterable[Path], *, has_unix_sockets: bool) -> None:
    """Write `bwrap` and its filter. The caller mounts the real program at `real`.

    Each of `links` is a path that leads through a link, and will lead to the same place inside.
    """
    (folder / "filter").write_bytes(seccomp_filter(has_unix_sockets=has_unix_sockets))
    # Only a mount that covers a part of /proc, as in a container, forbids mounting a new one.
    is_covered = re.search(rb" /proc/(?!sys/fs/binfmt_misc )", read_or_empty(_MOUNTS))
    trial = "" if is_covered else _SKIP_TRIAL
    words = [word for link in links for word in ("--symlink", str(real(link)), str(link))]
    linking = _ADD_LINKS.replace("LINKS", shlex.join(words)) if words else ""
    # With -p, bash reads no BASH_ENV.
    script = f"#!{_bash()} -p\n{trial}{_ANSWER_PROBES}{linking}{_SCRIPT}"
    (folder / "bwrap").write_bytes(os.fsencode(script))


def _bash() -> str | None:
    return shutil.which("bash", path=os.defpath)


def seccomp_filter(*, has_unix_sockets: bool) -> bytes:
    """Compile a filter that allows only the sockets that a network namespace confines.

    A VM socket would reach the hypervisor's host, and io_uring opens sockets without `socket`.
    """
    architecture, socket_call, pair_call = _MACHINES[platform.machine()]
    families = [socket.AF_INET, socket.AF_INET6, *[socket.AF_UNIX] * has_unix_sockets]

    def when(test: int, value: int, verdict: int) -> list[tuple[int, ...]]:
        return [(test, 0, 1, value), (_RETURN, 0, 0, verdict)]

    def unless(value: int, verdict: int) -> list[tuple[int, ...]]:
        return [(_IF_EQUAL, 1, 0, value), (_RETURN, 0, 0, verdict)]

    # One end of a datagram pair can still send to a socket of the host's.
    streams_only = [
        (_LOAD, 0, 0, _TYPE),
        (_AND, 0, 0, 0xF),
        *when(_IF_EQUAL, socket.SOCK_SEQPACKET, _ALLOW),
        *when(_IF_EQUAL, socket.SOCK_STREAM, _ALLOW),
        (_RETURN, 0, 0, _REFUSE),
    ]
    pairs = (
        [] if has_unix_sockets else [(_IF_EQUAL, 0, len(streams_only), pair_call), *streams_only]
    )
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        *unless(architecture, _REFUSE),
        (_LOAD, 0, 0, _CALL),
        *when(_IF_AT_LEAST, _FIRST_X32_CALL, _REFUSE),
        *when(_IF_EQUAL, _IO_URING_SETUP, _REFUSE),
        *pairs,
        *unless(socket_call, _ALLOW),
        (_LOAD, 0, 0, _FAMILY),
        *(step for family in families for step in when(_IF_EQUAL, family, _ALLOW)),
        *unless(_AF_NETLINK, _REFUSE),
        (_LOAD, 0, 0, _PROTOCOL),
        *when(_IF_EQUAL, _NETLINK_ROUTE, _ALLOW),
        *when(_IF_EQUAL, _NETLINK_SOCK_DIAG, _ALLOW),
        (_RETURN, 0, 0, _REFUSE),
    ]
    return b"".join(struct.pack("HBBI", *step) for step in program)
