"""Looking at a working tree as git does: never through a link."""

import os
from pathlib import Path


def _is_direct(path: Path) -> bool:
    """Whether no link leads to `path`. The tree's own root is a real path."""
    return os.path.realpath(path) == str(path)


def is_file(path: Path) -> bool:
    """A file or a link. Behind a linked folder lie files that are not the tree's."""
    return _is_direct(path.parent) and (os.path.islink(path) or os.path.isfile(path))


def is_folder(path: Path) -> bool:
    return _is_direct(path) and os.path.isdir(path)


def can_be_folder(path: Path) -> bool:
    """It is one, or nothing is in the way of making it."""
    return is_folder(next(at for at in (path, *path.parents) if os.path.lexists(at)))
