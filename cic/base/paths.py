"""Paths as bytes, as text for display, and inside other text."""

import os
import re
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


def relocate(text: str, old: Path, new: Path) -> str:
    """Rewrite every mention of the folder `old`, plain or URL-quoted, to `new`."""
    forms = {quote(os.fsencode(old)): quote(os.fsencode(new)), str(old): str(new)}
    pattern = "(?:{})(?![\\w-]|\\.\\w)".format("|".join(map(re.escape, forms)))
    return re.sub(pattern, lambda found: forms[found[0]], text)


def project_root(folder: Path) -> Path:
    """The enclosing checkout, or the folder itself outside one. Needs no git."""
    return next((at for at in (folder, *folder.parents) if os.path.lexists(at / ".git")), folder)
