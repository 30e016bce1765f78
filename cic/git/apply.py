"""Putting a patch into the user's working tree: the one place that writes there."""

import contextlib
import os
import re
import shlex
import shutil
import stat
from collections.abc import Sequence
from pathlib import Path

import trio

from cic.base.files import remove
from cic.base.paths import shown, under
from cic.base.tasks import in_thread
from cic.contract.errors import Failure
from cic.git.diff import Diff
from cic.git.files import is_file, is_folder
from cic.git.index import Change
from cic.git.shadow import Shadow

_APPLY = ("apply", "--whitespace=nowarn")


def apply_command(root: Path, patch: Path) -> str:
    # From a subfolder, plain `git apply` silently skips the files outside it.
    return shlex.join(["git", "-C", str(root), *_APPLY, str(patch)])


async def applies_cleanly(shadow: Shadow, patch: Path, changes: Sequence[Change]) -> bool:
    with contextlib.suppress(Failure, OSError):  # The repository may be gone.
        refused = (await shadow.git.attempt(*_APPLY, "--check", str(patch))).returncode
        blocked = await in_thread(_obstructed, shadow.root, changes)
        return not (refused or blocked)
    return False


def conflict(paths: list[bytes], reason: str) -> Failure:
    names = [shown(path) for path in paths]
    message = f"Nothing was changed. {reason}: {', '.join(names[:20])}"
    return Failure("apply_conflict", message, conflicts=names)


async def apply_all_or_nothing(shadow: Shadow, diff: Diff) -> None:
    root, paths = shadow.root, diff.paths
    if blocked := await in_thread(_obstructed, root, [file.change for file in diff.files]):
        raise conflict(blocked, "Other files are in the way of")
    done = await shadow.git.attempt(*_APPLY, "--check", str(diff.path))
    if not done.returncode:
        # Git removes the old files before it writes the new, and does not undo a failed write.
        backup = await in_thread(_Backup, root, paths, shadow.path / "backup")
        with trio.CancelScope(shield=True):
            is_applied = False
            try:
                done = await shadow.git.attempt(*_APPLY, str(diff.path))
                # A file that cannot be removed is only a warning to git.
                is_applied = not done.returncode and b"unable to unlink" not in done.stderr
            finally:
                await in_thread(backup.keep_permissions if is_applied else backup.restore)
        if is_applied:
            return
    blamed = [p for p in paths if re.search(b"[ ']%s[:'\n]" % re.escape(p), done.stderr)]
    said = done.stderr.decode(errors="replace").strip()[:400]
    raise conflict(blamed or paths, f"git cannot apply the patch ({said})")


def _obstructed(root: Path, changes: Sequence[Change]) -> list[bytes]:
    """New files that `git apply --check` passes and `git apply` fails on, halfway through."""
    removed = {under(root, change.old.path) for change in changes if change.status in "DR"}

    def is_emptied(folder: Path) -> bool:
        children = list(folder.iterdir())
        return bool(children) and all(
            child in removed or (is_folder(child) and is_emptied(child)) for child in children
        )

    def is_blocked(path: Path) -> bool:
        for parent in reversed(path.relative_to(root).parents[:-1]):
            if is_file(root / parent):
                return root / parent not in removed
        return is_folder(path) and any(path.iterdir()) and not is_emptied(path)

    return [c.path for c in changes if c.status in "AR" and is_blocked(under(root, c.path))]


class _Backup:
    """The files that a patch touches and the folders that hold them, as they were."""

    def __init__(self, root: Path, paths: list[bytes], store: Path) -> None:
        self._paths = [under(root, path) for path in paths]
        self._copies: dict[Path, Path] = {}
        store.mkdir()
        for number, path in enumerate(self._paths):
            if is_file(path):
                self._copies[path] = store / str(number)
                shutil.copy2(path, self._copies[path], follow_symlinks=False)
        lineage = {at for path in self._paths for at in (path, *path.parents)}
        self._places = sorted(at for at in lineage if root in at.parents)
        self._folders = {at: at.stat().st_mode for at in self._places if is_folder(at)}

    def keep_permissions(self) -> None:
        """Git writes every file anew, which would open a private one to all."""
        for path, copy in self._copies.items():
            if is_file(path) and not (path.is_symlink() or copy.is_symlink()):
                before, now = copy.stat().st_mode, path.stat().st_mode
                if (before ^ now) & stat.S_IXUSR:
                    readers_may_run = (before & 0o444) >> 2 if now & stat.S_IXUSR else 0
                    before = before & ~0o111 | readers_may_run
                with contextlib.suppress(OSError):  # Some file systems have no modes.
                    path.chmod(stat.S_IMODE(before))

    def restore(self) -> None:
        for path in self._paths:
            if is_file(path):
                remove(path)
        for place in reversed(self._places):
            if place not in self._folders and is_folder(place):
                with contextlib.suppress(OSError):
                    place.rmdir()
        for folder, mode in self._folders.items():
            folder.mkdir(exist_ok=True)
            if folder.stat().st_mode != mode:
                folder.chmod(stat.S_IMODE(mode))
        for path, copy in self._copies.items():
            if not os.path.lexists(path):
                shutil.copy2(copy, path, follow_symlinks=False)
