"""Finds the secret files in a folder that commands will see as it is, and not as a copy."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

import trio

from cic.base.files import read_or_empty
from cic.base.paths import is_checkout, real, under
from cic.contract.errors import Failure
from cic.git.command import split
from cic.git.repository import discover
from cic.secrets.files import is_secret_file

MAX_ENTRIES = 3_000_000

# Keys in these are a dependency's own certificates and fixtures.
_SKIPPED = {"node_modules", "site-packages", "__pycache__"}
SECRET_FOLDERS = {".secrets", ".secret", ".ssh", ".gnupg"}
# A remote's URL can hold a token, and git-crypt keeps its keys here.
_IN_GIT_DIR = ("config", "config.worktree", "git-crypt", "crypt")


def is_secret(path: str) -> bool:
    """Judge a file that git does not track, by its path from the project's root."""
    parts = path.split("/")
    if ".git" in parts:
        return parts[-1] in _IN_GIT_DIR or "git-crypt" in parts
    is_named_so = is_secret_file(path) or not SECRET_FOLDERS.isdisjoint(parts)
    return is_named_so and _SKIPPED.isdisjoint(parts)


def find_secrets(folder: Path, *, skip: Collection[Path] = (), depth: int = 2**16) -> list[Path]:
    """List them by real path, so a secret's link gives its target. Call it in a thread."""
    found: list[str] = []
    skipped = {*map(str, skip)}
    pending, seen = [] if folder.name in _SKIPPED else [(str(folder), depth)], 0
    while pending:
        trio.from_thread.check_cancelled()
        path, levels = pending.pop()
        with contextlib.suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                seen += 1
                if not entry.is_dir(follow_symlinks=False):
                    found += (
                        [entry.path] if is_secret_file(entry.path) and not entry.is_dir() else []
                    )
                elif entry.name in SECRET_FOLDERS:
                    found.append(entry.path)
                elif entry.name == ".git":
                    found += _in_git_dir(Path(entry.path))
                elif levels > 1 and entry.name not in _SKIPPED and entry.path not in skipped:
                    pending.append((entry.path, levels - 1))
        if seen > MAX_ENTRIES:
            message = f"{folder} has over {MAX_ENTRIES:,} files to check for secrets."
            raise Failure("invalid_workspace_root", message, field="workspace_root")
    return [real(path) for path in found if os.path.exists(path)]


def _in_git_dir(git_dir: Path) -> list[str]:
    folders = [git_dir]
    for folder in folders:
        folders += [
            inner for name in ("modules", "worktrees") for inner in folder.glob(f"{name}/*")
        ]
        if folder != git_dir and not (folder / "HEAD").exists():  # A submodule's name with a slash.
            folders += folder.glob("*/")
    return [f"{folder}/{name}" for folder in folders for name in _IN_GIT_DIR]


async def encrypted_files(root: Path, timeout: float) -> list[Path]:
    """List the working copies of files that git-crypt or transcrypt keeps encrypted."""
    is_plain_clone = os.path.isdir(root / ".git")
    if not is_checkout(root) or (
        is_plain_clone and b"crypt" not in read_or_empty(root / ".git/config")
    ):
        return []
    repository = await discover(root, timeout)
    specs = [f":(attr:filter={name})" for name in repository.filters if "crypt" in name]
    if not specs:
        return []
    paths = split(await repository.git("ls-files", "-z", "--cached", "--others", "--", *specs))
    return [under(root, path) for path in paths]
