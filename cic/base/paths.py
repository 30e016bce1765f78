"""Paths as bytes, as text for display, and inside other text."""

import glob
import os
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import AnyStr
from urllib.parse import quote

# What marks a path as one to leave out, in a list of them.
EXCLUDE = re.compile(r"!|:[!^]|:\(exclude\)")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def shown(path: bytes) -> str:
    """One printable line that still tells odd names apart."""
    return _CONTROL.sub(
        lambda found: found[0].encode("unicode_escape").decode(),
        path.decode(errors="backslashreplace"),
    )


def under(root: Path, path: bytes) -> Path:
    return root / os.fsdecode(path)


def expand(patterns: Sequence[str], root: Path | None) -> list[str]:
    """Each pattern as written and as a glob. Relative ones start at `root`, and need one."""
    paths = []
    for pattern in map(os.path.expanduser, patterns):
        if root or os.path.isabs(pattern):
            matches = glob.glob(pattern, root_dir=root, recursive=True, include_hidden=True)
            paths += [os.path.join(root or "", name) for name in (pattern, *matches)]
    return paths


def is_within(folders: Iterable[bytes]) -> Callable[[bytes], bool]:
    """Make a test for whether a name is one of `folders`, or lies in one."""
    known = {folder.rstrip(b"/") for folder in folders}
    return lambda name: bool(known) and enclosing(name, known) is not None


def enclosing[AnyStr: (bytes, str)](name: AnyStr, folders: Container[AnyStr]) -> AnyStr | None:
    """Find the outermost of `folders` that is or holds `name`, in time linear in its depth."""
    slash, end = b"/" if isinstance(name, bytes) else "/", -1
    while (end := name.find(slash, end + 1)) >= 0:
        if name[:end] in folders:
            return name[:end]
    return name if name in folders else None


def folders_of(paths: Iterable[bytes]) -> set[bytes]:
    """List every folder that holds one of `paths`, at any depth."""
    found: set[bytes] = set()
    while paths := {path.rpartition(b"/")[0] for path in paths} - found - {b""}:
        found |= paths
    return found


def holds(folder: Path, path: Path) -> bool:
    """Say whether `path` is `folder` or lies in it. Quicker than `is_relative_to`."""
    return path.parts[: len(folder.parts)] == folder.parts


def outermost(paths: Iterable[Path]) -> list[Path]:
    """Drop each path that lies in another."""
    kept: list[Path] = []
    for path in sorted(paths, key=lambda path: path.parts):
        if not (kept and holds(kept[-1], path)):
            kept.append(path)
    return kept


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def home() -> Path:
    return Path(os.path.expanduser("~"))


def inside_any(paths: Sequence[str], root: Path) -> Callable[[bytes], bool]:
    """As `is_within`, for absolute `paths` and a name relative to `root`."""
    test, top = is_within(os.fsencode(os.path.realpath(path)) for path in paths), os.fsencode(root)
    return lambda name: test(b"%s/%s" % (top, name))


def relocate(text: str, moves: Mapping[Path, Path], *, is_unique: bool = False) -> str:
    """Rewrite paths, plain or URL-quoted, that start with a moved folder.

    Of /app/app, only the first part is the folder /app. A path that `is_unique` is no other's
    ending, so it is also found straight after a letter, as in `-I/path` or an escaped line break.
    """
    forms = {quote(os.fsencode(old)): quote(os.fsencode(new)) for old, new in moves.items()}
    forms |= {str(old): str(new) for old, new in moves.items()}
    start = "" if is_unique else r"(?<![\w.-])"
    pattern = rf"{start}(?:{'|'.join(map(re.escape, forms))})(?![\w-]|\.\w)"
    return re.sub(pattern, lambda found: forms[found[0]], text)


def is_checkout(folder: Path) -> bool:
    """Say whether `folder` is a work tree's root. Codex can leave an empty `.git` in /tmp."""
    return os.path.isfile(folder / ".git") or os.path.lexists(folder / ".git/HEAD")


def project_root(folder: Path) -> Path:
    """Find the enclosing checkout, or give the folder itself outside one. Needs no git."""
    return next(filter(is_checkout, (folder, *folder.parents)), folder)
