"""`cic review`'s arguments as git's own commands take them."""

import contextlib
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from cic.base.paths import EXCLUDE, project_root, real

# No ref holds two dots, or starts or ends with one. `../x` and `[...id].tsx` are paths.
_REVISION = r"[^./\[*](?:(?:[^.\[*]|\.(?!\.))*[^./\[*])?"
_RANGE = re.compile(rf"({_REVISION})?\.\.\.?({_REVISION})?")


def review_target(words: Sequence[str], *, staged: bool, **options: Any) -> dict[str, Any]:
    """Turn `--staged` and a leading range into the tool's arguments. The other words are paths."""
    paths = list(words)
    if staged:
        for name in ("scope", "base", "commit", "patch_of"):
            if options[name] and (name, options[name]) != ("scope", "staged"):
                option = name.replace("_", "-")
                raise click.UsageError(f"--staged contradicts --{option}; drop one of them.")
        options["scope"] = "staged"
    found = _RANGE.fullmatch(paths[0]) if paths and not os.path.lexists(paths[0]) else None
    if found and any(found.groups()):
        if staged:
            raise click.UsageError("--staged contradicts a range; drop one of them.")
        if options["base"] or options["commit"]:
            raise click.UsageError("Give a range, or --base and --commit, but not both.")
        options |= {"base": found[1] or "HEAD", "commit": found[2] if found[2] != "HEAD" else None}
        options["typed_as"] = {"base": "The range's start", "commit": "The range's end"}
        del paths[0]
    with contextlib.suppress(OSError):  # The tool reports a folder that is gone.
        here = real(os.path.expanduser(options.get("workspace_root") or "."))
        paths = [_from_the_root(path, here) for path in paths]
    return options | {"paths": paths or None}


def _from_the_root(word: str, here: Path) -> str:
    """Rewrite a path that exists in `here`, or starts with `./` or `../`, as one from the root."""
    found = EXCLUDE.match(word)
    mark, name = (found[0], word[found.end() :]) if found else ("", word)
    is_here = name.split("/")[0] in (".", "..") or (name and os.path.lexists(here / name))
    if os.path.isabs(name) or not is_here:
        return word
    start, root = (glob.escape(str(folder)) for folder in (here, project_root(here)))
    path = os.path.relpath(f"{start}/{name}", root)
    if "[" in path and os.path.isdir(here / name):  # To git, a glob names no folder.
        path += "/*"
    return mark + (f"./{path}" if path.startswith(("!", ":")) else path)
