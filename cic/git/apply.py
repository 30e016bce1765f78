"""Writing a tree's changes into the user's working tree: the one place that writes there.

It moves whole files. `git apply` would take time quadratic in a file's hunks, and does not undo a
write that fails halfway.
"""

import contextlib
import fcntl
import os
import secrets
import shutil
import stat
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import trio

from cic.base.files import remove, touch_in_order
from cic.base.paths import shown, under
from cic.base.tasks import in_thread
from cic.contract.errors import Failure
from cic.git import index
from cic.git.command import git_failure
from cic.git.files import is_file, is_folder
from cic.git.index import Change, Entry
from cic.git.shadow import Shadow

# In the working tree, so that putting a file in place is a rename, which needs no space.
_STAGING = ".cic-apply-"
_ANY_STAGING = _STAGING + "[0-9a-f]" * 16
_LOCK_POLL_SECONDS = 0.02


def conflict(paths: list[bytes], reason: str, advice: str | None = None) -> Failure:
    """Make the error for a conflict. `advice` is for one that a follow-up would not mend."""
    names = [shown(path) for path in paths]
    message = f"Nothing was changed. {reason}: {', '.join(names[:20])}"
    failure = Failure("apply_conflict", message, conflicts=names)
    failure.error.repair.alternative = advice or failure.error.repair.alternative
    return failure


@contextlib.asynccontextmanager
async def sole_use_of(root: Path) -> AsyncIterator[None]:
    """Wait for a checkout. The lock is on its folder, so it binds processes of any store."""
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await trio.sleep(_LOCK_POLL_SECONDS)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # A child being spawned may share the descriptor.
        os.close(descriptor)


async def is_untouched(shadow: Shadow, changes: Sequence[Change]) -> bool:
    """Say whether the working tree has what each change starts from. Reads only those files."""
    with contextlib.suppress(Failure, OSError):  # The repository may be gone.
        # Not in the store, which may be full or read-only.
        with tempfile.TemporaryDirectory(prefix="cic-") as work:
            git = shadow.git.with_env(GIT_INDEX_FILE=f"{work}/index")
            await index.set_entries(git, [change.old for change in changes if change.old.or_none()])
            await git("update-index", "-q", "--refresh")
            differing = await index.changed_on_disk(git)
        blocked = await in_thread(obstructed, shadow.root, changes)
        return not (differing or blocked)
    return False


def obstructed(root: Path, changes: Sequence[Change]) -> list[bytes]:
    """List the new files whose place is taken, by something that the changes do not remove."""
    removed = {under(root, change.old.path) for change in changes if change.status in "DR"}

    def is_emptied(folder: Path) -> bool:
        return all(
            child in removed or (is_folder(child) and is_emptied(child))
            for child in folder.iterdir()
        )

    def is_blocked(path: Path) -> bool:
        for at in (*reversed(path.relative_to(root).parents[:-1]), path):
            if os.path.lexists(root / at) and not is_folder(root / at):
                return root / at not in removed
        return is_folder(path) and not is_emptied(path)

    return [c.path for c in changes if c.status in "AR" and is_blocked(under(root, c.path))]


def back_up(root: Path, changes: Sequence[Change], folder: Path) -> None:
    """Copy the files that the changes replace, byte for byte and with their permissions."""
    for change in changes:
        if change.old.or_none() and is_file(source := under(root, change.path)):
            under(folder, change.path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, under(folder, change.path), follow_symlinks=False)


def half_replaced(root: Path, changes: Sequence[Change]) -> set[bytes]:
    """List the files that a killed write of `changes` had moved away for their new versions."""
    return {
        change.path
        for staging in root.glob(_ANY_STAGING)
        for number, change in enumerate(changes)
        if all(os.path.lexists(staging / f"{side}-{number}") for side in ("old", "new"))
    }


def clear_staging(root: Path) -> None:
    """Delete the staging folders that killed processes left in a checkout, which must be locked."""
    for stale in root.glob(_ANY_STAGING):
        remove(stale)


async def write_changes(
    shadow: Shadow, changes: Sequence[Change], seen_at_ns: int, originals: Mapping[Entry, Path]
) -> None:
    """Make all of `changes`, which hold no renames, or none of them.

    The working tree was read at `seen_at_ns`. A version that is in `originals` is copied from
    there, since converting line ends back does not always give the same bytes.
    """
    root, made = shadow.root, shadow.path / "new"
    if blocked := await in_thread(obstructed, root, changes):
        raise conflict(blocked, "Other files are in the way of", "Move them, and apply again.")
    new = [change.new for change in changes if change.new.or_none()]
    git = shadow.git.with_env(GIT_INDEX_FILE=shadow.path / "new.index")
    await index.set_entries(git, [entry for entry in new if entry not in originals])
    done = await git.attempt("checkout-index", "--all", f"--prefix={made}/")
    if b"unable to write file" in done.stderr:  # Git gives no cause for a short write.
        raise Failure("store_unavailable", f"Nothing was changed. No space is left in {made}.")
    if done.returncode:
        raise git_failure("checkout-index", done.stderr)
    files = {entry.path: originals.get(entry) or under(made, entry.path) for entry in new}
    sources = {path: files[path] for path in shadow.in_edit_order(files)}
    with trio.CancelScope(shield=True):
        await in_thread(_Transaction(root).run, changes, sources, seen_at_ns)


class _Transaction:
    """Stages every new file, then changes the tree by steps that can each be taken back."""

    def __init__(self, root: Path) -> None:
        self._root, self._staging = root, root / f"{_STAGING}{secrets.token_hex(8)}"
        self._undo: list[Callable[[], object]] = []
        self._path = b""

    def run(self, changes: Sequence[Change], sources: dict[bytes, Path], seen_at_ns: int) -> None:
        self._path = changes[0].path
        try:
            clear_staging(self._root)
            self._staging.mkdir()
            (self._staging / ".gitignore").write_text("*\n")
            for number, change in enumerate(changes):
                self._stage(number, change, sources.get(change.path))
            numbers = {change.path: number for number, change in enumerate(changes)}
            touch_in_order(self._staging / f"new-{numbers[path]}" for path in sources)
            if edited := [c.path for c in changes if self._is_newer(c.path, seen_at_ns)]:
                names = ", ".join(map(shown, edited[:20]))
                message = f"Nothing was changed. These files are being written to: {names}"
                raise Failure("worktree_error", message)
            self._commit(changes)
        except OSError as error:
            raise self._roll_back(error) from error
        finally:
            if not self._undo:
                remove(self._staging)
        for change in changes:
            if change.status == "D":
                self._prune(under(self._root, change.path).parent)

    def _stage(self, number: int, change: Change, source: Path | None) -> None:
        self._path, staged = change.path, self._staging / f"new-{number}"
        if not source:
            return
        shutil.copy(source, staged, follow_symlinks=False)
        old = under(self._root, change.path)
        if change.status == "M" and not (staged.is_symlink() or old.is_symlink()):
            # A new file would open a private one to all.
            mode = old.stat().st_mode
            if change.old.mode != change.new.mode:
                mode = mode & ~0o111 | ((mode & 0o444) >> 2) * (change.new.mode == b"100755")
            with contextlib.suppress(OSError):  # Some file systems have no modes.
                staged.chmod(stat.S_IMODE(mode))

    def _is_newer(self, path: bytes, than_ns: int) -> bool:
        file = under(self._root, path)
        return is_file(file) and than_ns < file.lstat().st_ctime_ns <= time.time_ns()

    def _commit(self, changes: Sequence[Change]) -> None:
        # Deletions come first, as a file may replace a folder.
        for number, change in sorted(enumerate(changes), key=lambda one: one[1].status != "D"):
            self._path, target = change.path, under(self._root, change.path)
            old, new = self._staging / f"old-{number}", self._staging / f"new-{number}"
            if change.status == "D":
                self._move(target, old)
            elif change.status == "A":
                if is_folder(target):  # It holds only empty folders by now.
                    self._move(target, old)
                for folder in reversed([at for at in target.parents if not os.path.lexists(at)]):
                    folder.mkdir()
                    self._undo.append(folder.rmdir)
                self._move(new, target)
            else:
                self._replace(target, old, new)
        self._undo.clear()

    def _move(self, source: Path, target: Path) -> None:
        shutil.move(source, target)
        self._undo.append(partial(shutil.move, target, source))

    def _replace(self, target: Path, old: Path, new: Path) -> None:
        try:
            os.link(target, old, follow_symlinks=False)  # The file is then never missing.
        except OSError:
            self._move(target, old)
            self._move(new, target)
        else:
            os.replace(new, target)
            self._undo.append(partial(os.replace, old, target))

    def _roll_back(self, error: OSError) -> Failure:
        cause = f"{shown(self._path)} cannot be written in {self._root}: {error.strerror}."
        try:
            while self._undo:
                self._undo[-1]()
                self._undo.pop()
        except OSError:
            kept = self._staging.rename(f"{self._staging}-kept")
            return Failure("worktree_error", f"{cause} Files not put back are in {kept}.")
        message = f"Nothing was changed. {cause}"
        return Failure("worktree_error", message, conflicts=[shown(self._path)])

    def _prune(self, folder: Path) -> None:
        """Remove emptied folders, as git does, but not the one that the user stands in."""
        with contextlib.suppress(OSError):
            while folder != self._root and is_folder(folder) and not folder.samefile("."):
                folder.rmdir()
                folder = folder.parent
