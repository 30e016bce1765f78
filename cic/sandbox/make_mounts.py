"""Makes a user and mount namespace, and holds it until stdin closes.

Run as a script, since only a process with one thread may do this. It imports little, to start fast.
Stdin gives a marshalled list of (kind, source, target, hidden, upper, work). Stdout gets the
outcome of each, or else the reason for failing as text.
"""

import ctypes
import marshal
import os
import stat
import sys

_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000

_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: bytes) -> None:
    if result:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), os.fsdecode(what))


def _mount(source: bytes, target: bytes, kind: bytes, flags: int, options: bytes = b"") -> None:
    _check(_libc.mount(source, target, kind, ctypes.c_ulong(flags), options), target)


def _enter_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    _check(_libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS), b"a user namespace")
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    _mount(b"", b"/", b"", _MS_REC | _MS_SLAVE)


def _held(path: bytes) -> bytes:
    """Give a path that keeps its meaning under later mounts, and needs no quoting in options."""
    try:
        return path and b"/proc/self/fd/%d" % os.open(path, os.O_PATH)
    except FileNotFoundError:
        return b""


def _make_mount_point(target: bytes, is_folder: bool) -> None:
    if not os.path.exists(target):
        os.makedirs(target if is_folder else os.path.dirname(target), exist_ok=True)
        if not is_folder:
            os.mknod(target)


def _overlay(
    source: bytes, target: bytes, mask: bytes, hidden: list[bytes], upper: bytes, work: bytes
) -> bool:
    """Mount `source` without its `hidden` paths. Writes go to `upper`, if there is one."""
    os.makedirs(mask)
    for name in hidden:
        os.makedirs(os.path.join(mask, os.path.dirname(name)), exist_ok=True)
        # A whiteout hides a name, so the file stays hidden when it is saved by rename.
        os.mknod(os.path.join(mask, name), stat.S_IFCHR, 0)
    options = b"userxattr,lowerdir=%s:%s" % (mask, source)
    # Without `volatile`, unmounting would flush the whole disk.
    options += b",upperdir=%s,workdir=%s,volatile" % (upper, work) if upper else b""
    try:
        _mount(b"overlay", target, b"overlay", 0, options)
    except OSError:  # It holds other mounts, or its file system cannot be a layer.
        return False
    # The kernel makes these unreadable, and Codex stops if a policy's glob leads it to one.
    for folder, _, _ in os.walk(work):
        os.chmod(folder, 0o700)
    return True


def _make(steps: list[tuple[str, bytes, bytes, list[bytes], bytes, bytes]]) -> list[bool]:
    """The first step's target is a tmpfs, which also takes the overlays' masks."""
    _enter_namespace()
    held = [[*map(_held, (source, upper, work))] for _, source, _, _, upper, work in steps]
    parents = {os.path.dirname(step[1]) for step in steps if os.path.isfile(step[1])}
    held_parents = {folder: _held(folder) for folder in parents}
    outcomes = []
    for number, (kind, _, target, hidden, _, _) in enumerate(steps):
        source, upper, work = held[number]
        is_done = bool(source) or kind in ("tmpfs", "pin")
        if is_done:
            _make_mount_point(target, not source or os.path.isdir(source))
        if kind == "tmpfs":
            _mount(b"tmpfs", target, b"tmpfs", 0, b"mode=700")
        elif kind == "pin" or (kind == "bind" and source):
            _mount(source or target, target, b"", _MS_BIND | _MS_REC)
        elif source:
            mask = b"%s/masks/%d" % (steps[0][2], number)
            if os.path.isdir(source):
                is_done = _overlay(source, target, mask, hidden, upper, work)
            else:  # A file becomes copy-on-write through an overlay of its folder.
                folder, name = os.path.split(steps[number][1])
                os.makedirs(view := mask + b"-view")
                is_done = _overlay(held_parents[folder], view, mask, [], upper, work)
                if is_done:
                    _mount(os.path.join(view, name), target, b"", _MS_BIND)
        outcomes.append(is_done)
    return outcomes


if __name__ == "__main__":
    try:
        reply: list[bool] | str = _make(marshal.load(sys.stdin.buffer))
    except OSError as error:
        reply = f"{error.filename}: {error.strerror}"
    with open(1, "wb") as stdout:
        marshal.dump(reply, stdout)
    sys.stdin.buffer.read()
