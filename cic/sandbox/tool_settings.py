"""Picks out of tools' global config files the settings that say where packages are installed.

Most of these files can also hold a registry's token, so commands get only the picked lines.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from cic.base.files import read_or_empty
from cic.base.paths import holds, real
from cic.scratch.withheld import in_home

# In the home folder: each file, and its keys. A key in a section is written `section.key`.
_KEYS = {
    ".bundle/config": ("BUNDLE_PATH", "BUNDLE_WITHOUT"),
    ".cargo/config.toml": ("build.target-dir", "build.build-dir"),
    ".config/go/env": ("GOMODCACHE", "GOCACHE"),
    ".config/pdm/config.toml": ("venv.location", "venv.in_project"),
    ".config/pnpm/config.yaml": ("storeDir",),
    ".config/pnpm/rc": ("store-dir",),
    ".config/pypoetry/config.toml": ("cache-dir", "virtualenvs.path", "virtualenvs.in-project"),
    ".config/uv/uv.toml": ("cache-dir",),
}
# Where it cannot hard-link from its usual store, as across mounts, pnpm picks another and then
# wants to install everything again. So the usual one is named, unless the user has named one.
_DEFAULTS = {
    ".config/pnpm/config.yaml": ("storeDir: ", ".local/share/pnpm/store"),
    ".config/pnpm/rc": ("store-dir=", ".local/share/pnpm/store"),
}
# The forms that INI, TOML and YAML share. The match ends with the value, before any comment.
_SETTING = re.compile(r"""\s*([\w.-]+)\s*[:=]\s*(?:"([^"]*)"|'([^']*)'|([^#]*[^#\s]))""")
_SECTION = re.compile(r"\s*\[+([^\]]*)\]")


@dataclass(frozen=True)
class ToolSettings:
    # The file's usual name in a home folder, and where the user has it.
    name: str
    source: Path
    text: str
    folders: list[Path]


def tool_settings() -> list[ToolSettings]:
    return [found for found in map(_pick, _KEYS) if found.text]


def _pick(name: str) -> ToolSettings:
    source, lines, values = in_home(name)[0], [], []
    section = written = ""
    for line in os.fsdecode(read_or_empty(source)).splitlines():
        if header := _SECTION.match(line):
            section = header[1].strip()
        elif (found := _SETTING.match(line)) and f"{section}.{found[1]}".lstrip(".") in _KEYS[name]:
            lines += [f"[{section}]"] * (section != written) + [found[0]]
            values.append(os.path.expanduser(found[2] or found[3] or found[4] or ""))
            written = section
    if not lines and name in _DEFAULTS:
        key, usual = _DEFAULTS[name]
        lines = [f"{key}{place}" for place in in_home(usual)[:1] if os.path.isdir(place)]
    named = (Path(os.path.normpath(value)) for value in values if os.path.isabs(value))
    folders = [at for folder in filter(os.path.isdir, named) for at in _without(folder, source)]
    return ToolSettings(name, source, "".join(f"{line}\n" for line in lines), folders)


def _without(folder: Path, file: Path) -> list[Path]:
    """Give `folder`, or only its subfolders if the config file lies in it."""
    parts = folder.glob("*/") if real(folder) == real(file.parent) else [folder]
    return [part for part in parts if not holds(real(part), real(file))]
