"""Paths as bytes, as text for display, and inside other text."""

import glob
import os
import re
from collections.abc import Callable, Sequence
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


def inside_any(paths: Sequence[str], root: Path) -> Callable[[bytes], bool]:
    """A test for whether a name relative to `root` is one of `paths`, or lies in one."""
    prefixes = tuple(os.fsencode(os.path.realpath(path)) + b"/" for path in paths)
    top = os.fsencode(root)
    return lambda name: (b"%s/%s/" % (top, name)).startswith(prefixes)


def relocate(text: str, old: Path, new: Path) -> str:
    """Rewrite every mention of the folder `old`, plain or URL-quoted, to `new`."""
    forms = {quote(os.fsencode(old)): quote(os.fsencode(new)), str(old): str(new)}
    pattern = "(?:{})(?![\\w-]|\\.\\w)".format("|".join(map(re.escape, forms)))
    return re.sub(pattern, lambda found: forms[found[0]], text)


def project_root(folder: Path) -> Path:
    """The enclosing checkout, or the folder itself outside one. Needs no git."""
    return next((at for at in (folder, *folder.parents) if os.path.lexists(at / ".git")), folder)
