"""The variables that point tools at a copy that lies at another path, in `plain` mode."""

import os
from collections.abc import Mapping
from pathlib import Path

from cic.base.files import read_or_empty
from cic.base.paths import relocate


def scratch_variables(
    env: Mapping[str, str], root: Path, tree: Path, cache: Path
) -> dict[str, str]:
    """Make tools use `tree` for `root`, and keep their caches in `cache`."""

    def moved(value: str) -> str:
        twins = ((part, relocate(part, {root: tree})) for part in value.split(os.pathsep))
        return os.pathsep.join(twin if os.path.exists(twin) else part for part, twin in twins)

    variables: dict[str, str] = {
        name: moved(env[name]) for name in ("PATH", "VIRTUAL_ENV") if name in env
    }
    # An environment outside the repository is not lent, so its editable installs are outranked.
    sources = [
        line
        for folder in variables.get("PATH", "").split(os.pathsep)
        if os.path.isabs(folder) and not folder.startswith(str(tree))
        for pointer in Path(folder).parent.glob("lib/python*/site-packages/*.pth")
        for line in os.fsdecode(read_or_empty(pointer)).splitlines()
        if Path(line).is_relative_to(root)
    ]
    sources += [p for p in env.get("PYTHONPATH", "").split(os.pathsep) if p.startswith(str(root))]
    if sources:
        variables["PYTHONPATH"] = moved(os.pathsep.join(dict.fromkeys(sources)))
    caches = ("UV_CACHE_DIR", "npm_config_cache", "GOCACHE")
    return variables | {name: str(cache / name.lower()) for name in caches}
