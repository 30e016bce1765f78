"""Finding the files in a workspace that Codex's commands must not read."""

import contextlib
import os
from pathlib import Path

import trio

from cic.base.files import read_or_empty
from cic.base.paths import under
from cic.base.tasks import in_thread
from cic.contract.errors import Failure
from cic.git.command import Git, split
from cic.git.repository import discover
from cic.secrets.files import is_secret_file

MAX_ENTRIES = 3_000_000

# Keys in these are a dependency's own certificates and fixtures.
_SKIPPED = {".git", "node_modules", "site-packages", "__pycache__"}


async def find_secrets(root: Path, skip: Path, timeout: float) -> list[Path]:
    """Untracked or ignored secret files at any depth, and files that git keeps encrypted.

    Tracked ones stay readable: `git show` would print them anyway, and hiding one breaks
    `git diff`.
    """
    found, rules = await in_thread(_walk, root, str(skip))
    is_encrypted = any(b"crypt" in read_or_empty(path) for path in rules)
    if not (found or is_encrypted):
        return []
    secrets = {path.resolve() for path in found if os.path.exists(path) and not path.is_dir()}
    with contextlib.suppress(Failure):  # Outside a repository nothing is tracked.
        git = Git.at(root, timeout)
        listing = await git("ls-files", "-z", "--recurse-submodules")
        secrets = await in_thread(_without_tracked, root, secrets, listing)
    if is_encrypted and os.path.lexists(root / ".git"):
        secrets |= await _encrypted(root, timeout)
    return sorted(secrets)


def _walk(root: Path, skip: str) -> tuple[list[Path], list[Path]]:
    """Files with a secret's name, and .gitattributes files."""
    found, rules = [], []
    pending, seen = [str(root)], 0
    while pending:
        trio.from_thread.check_cancelled()
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                seen += 1
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _SKIPPED and entry.path != skip:
                        pending.append(entry.path)
                elif is_secret_file(entry.path):
                    found.append(Path(entry.path))
                elif entry.name == ".gitattributes" and entry.is_file():
                    rules.append(Path(entry.path))
        if seen > MAX_ENTRIES:
            message = f"The workspace has over {MAX_ENTRIES:,} files to check for secrets."
            raise Failure("invalid_workspace_root", message, field="workspace_root")
    return found, rules


def _without_tracked(root: Path, secrets: set[Path], listing: bytes) -> set[Path]:
    tracked = set(split(listing))
    return {path for path in secrets if os.fsencode(os.path.relpath(path, root)) not in tracked}


async def _encrypted(root: Path, timeout: float) -> set[Path]:
    repository = await discover(root, timeout)
    specs = [f":(attr:filter={name})" for name in repository.filters if "crypt" in name]
    if not specs:
        return set()
    paths = split(await repository.git("ls-files", "-z", "--cached", "--others", "--", *specs))
    keys = (repository.common_dir / name for name in ("git-crypt", "crypt"))
    return {*keys, *(under(root, path) for path in paths)}
