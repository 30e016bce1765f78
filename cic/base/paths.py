"""Paths as bytes, as text for display, and inside other text."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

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
    """A test for whether a name is one of `folders`, or lies in one."""
    prefixes = tuple(folder.rstrip(b"/") + b"/" for folder in folders)
    return lambda name: (name + b"/").startswith(prefixes)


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


def project_root(folder: Path) -> Path:
    """The enclosing checkout, or the folder itself outside one. Needs no git."""
    return next((at for at in (folder, *folder.parents) if os.path.lexists(at / ".git")), folder)
