"""Installed Node packages that import one of the project's own workspace packages.

Node resolves imports from a file's real path. Lent as a link, such a package would find the
user's workspace package, and not the edited one.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import orjson

from cic.base.files import read_or_empty

_NEEDS = ("dependencies", "peerDependencies", "optionalDependencies")


def workspace_dependents(root: Path, folders: Sequence[Path]) -> set[str]:
    """The paths in these `node_modules` that need a workspace package, however indirectly."""
    names = {
        name
        for folder in folders
        for place in (folder, folder / ".pnpm/node_modules")
        for name, entry in _packages(place)
        if entry.is_symlink() and _is_own(Path(os.path.realpath(entry)), root)
    }
    if not names:
        return set()
    waiting = [
        (home, name, {*_needs(package)})
        for folder in folders
        for home, name, package in _installed(folder)
    ]
    dependents = set()
    while found := [(home, name) for home, name, needs in waiting if needs & names]:
        dependents |= {home for home, _ in found}
        names |= {name for _, name in found}
        waiting = [package for package in waiting if package[0] not in dependents]
    return dependents


def _is_own(path: Path, root: Path) -> bool:
    return path.is_relative_to(root) and "node_modules" not in path.relative_to(root).parts


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return list(entries)
    return []


def _packages(folder: str | Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for entry in _entries(folder):
        if entry.name.startswith("@"):
            yield from ((f"{entry.name}/{inner.name}", inner) for inner in _entries(entry.path))
        elif not entry.name.startswith("."):
            yield entry.name, entry


def _real_packages(folder: str | Path) -> Iterator[tuple[str, str]]:
    return ((name, e.path) for name, e in _packages(folder) if e.is_dir(follow_symlinks=False))


def _installed(folder: Path) -> Iterator[tuple[str, str, str]]:
    """Each package's home, name and path. With pnpm, the home also holds links to its needs."""
    yield from ((path, name, path) for name, path in _real_packages(folder))
    for home in _entries(folder / ".pnpm"):
        for name, path in _real_packages(f"{home.path}/node_modules"):
            yield home.path, name, path


def _needs(package: str) -> Iterator[str]:
    """Its own, and those of the packages nested in it."""
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        manifest = orjson.loads(read_or_empty(Path(package, "package.json")))
        yield from (str(name) for kind in _NEEDS for name in manifest.get(kind) or ())
    for _, nested in _real_packages(f"{package}/node_modules"):
        yield from _needs(nested)
