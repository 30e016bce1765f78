"""Choosing some of a patch's files by the paths that a user gives."""

import os
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from cic.base.paths import real, shown
from cic.contract.errors import Failure
from cic.git import index
from cic.git.command import Git
from cic.git.merge import find_moves


async def choose(
    git: Git, old: str, new: str, patterns: Sequence[str], root: Path, prefix: str
) -> set[bytes]:
    """Pick the paths that differ between two trees and match. A rename's two names go together.

    A pattern is a file, a folder or a glob, from `prefix` or else from `root`. `:!` excludes.
    """
    changes = await index.tree_changes(git, old, new)
    paths = {change.path for change in changes}
    if not patterns:
        return paths
    partners: dict[bytes, bytes] = {}
    for path, moved in (await find_moves(git, changes, paths)).items():
        partners |= {path: moved.path, moved.path: path}
    # A name may be given as it is on disk, or as cic shows it.
    exact = {name: {path} for path in paths for name in (os.fsdecode(path), shown(path))}

    def matching(name: str) -> set[bytes]:
        return exact.get(name) or {
            path
            for text, (path,) in exact.items()
            if name == "." or text.startswith(f"{name}/") or fnmatchcase(text, name)
        }

    wanted: set[bytes] = set()
    excluded: set[bytes] = set()
    for pattern in patterns:
        is_exclusion = pattern.startswith((":!", ":^"))
        name = pattern[2 * is_exclusion :]
        if os.path.isabs(name):
            parent, last = os.path.split(os.path.normpath(name))
            places = [os.path.relpath(real(parent) / last, root)]
        else:
            places = [os.path.normpath(os.path.join(start, name)) for start in (prefix, "")]
        if not name or not (found := next(filter(None, map(matching, places)), None)):
            message = f"Nothing was changed. The patch has no file that matches {pattern!r}."
            raise Failure("invalid_paths", message, field="paths")
        (excluded if is_exclusion else wanted).update(found, filter(None, map(partners.get, found)))
    if not (chosen := (wanted or paths) - excluded):
        raise Failure("invalid_paths", "Those paths exclude every file.", field="paths")
    return chosen
