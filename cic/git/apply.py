"""Putting a patch into the user's working tree: the one place that writes there."""

import contextlib
import os
import shlex
import shutil
from pathlib import Path

import trio

from cic.base.files import remove
from cic.base.paths import shown, under
from cic.base.tasks import in_thread
from cic.contract.errors import Failure
from cic.git.diff import Diff
from cic.git.shadow import Shadow

_APPLY = ("apply", "--whitespace=nowarn")


def apply_command(root: Path, patch: Path) -> str:
    # From a subfolder, plain `git apply` silently skips the files outside it.
    return shlex.join(["git", "-C", str(root), *_APPLY, str(patch)])


async def applies_cleanly(shadow: Shadow, patch: Path) -> bool:
    with contextlib.suppress(Failure):  # The repository may be gone.
        return not (await shadow.git.attempt(*_APPLY, "--check", str(patch))).returncode
    return False


def conflict(paths: list[bytes], reason: str) -> Failure:
    names = [shown(path) for path in paths]
    message = f"Nothing was changed. {reason}: {', '.join(names[:20])}"
    return Failure("apply_conflict", message, conflicts=names)


async def apply_all_or_nothing(shadow: Shadow, diff: Diff) -> None:
    paths = diff.paths
    done = await shadow.git.attempt(*_APPLY, "--check", str(diff.path))
    if not done.returncode:
        # Git removes the old files before it writes the new, and does not undo a failed write.
        backup = shadow.path / "backup"
        saved = await in_thread(_back_up, shadow.root, paths, backup)
        with trio.CancelScope(shield=True):
            is_applied = False
            try:
                done = await shadow.git.attempt(*_APPLY, str(diff.path))
                # A file that cannot be removed is only a warning to git.
                is_applied = not done.returncode and b"unable to unlink" not in done.stderr
            finally:
                if not is_applied:
                    await in_thread(_restore, shadow.root, paths, saved)
        if is_applied:
            return
    blamed = [path for path in paths if path in done.stderr] or paths
    said = done.stderr.decode(errors="replace").strip()[:400]
    raise conflict(blamed, f"git cannot apply the patch ({said})")


def _is_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _back_up(root: Path, paths: list[bytes], backup: Path) -> dict[bytes, Path]:
    backup.mkdir()
    saved = {}
    for number, path in enumerate(paths):
        if _is_file(under(root, path)):
            saved[path] = backup / str(number)
            shutil.copy2(under(root, path), saved[path], follow_symlinks=False)
    return saved


def _restore(root: Path, paths: list[bytes], saved: dict[bytes, Path]) -> None:
    for path in paths:
        target = under(root, path)
        # A parent that is now a link leads to files that this patch never touched.
        if target.parent == target.parent.resolve() and _is_file(target):
            remove(target)
            with contextlib.suppress(OSError):
                os.removedirs(target.parent)
    for path, copy in saved.items():
        target = under(root, path)
        if not _is_file(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(copy, target, follow_symlinks=False)
