"""Codex's own config files, which cic reads and never writes."""

import hashlib
import os
from pathlib import Path
from typing import Any

import tomli

from cic.base.files import read_or_empty


def parse_config(home: Path) -> dict[str, Any]:
    return tomli.loads(read_or_empty(home / "config.toml").decode("utf-8-sig"))


def user_config(home: Path) -> dict[str, Any]:
    """Empty where the file is broken: codex reports that itself, and better."""
    try:
        return parse_config(home)
    except ValueError:
        return {}


def config_texts(home: Path, cwd: Path) -> list[bytes]:
    """Every file that codex could take its config from."""
    files = [
        *sorted(home.glob("*.toml")),
        *sorted(home.glob("cloud*.json")),
        *sorted(Path("/etc/codex").glob("*.toml")),
        *(folder / ".codex/config.toml" for folder in (cwd, *cwd.parents)),
    ]
    return [read_or_empty(file) if os.path.isfile(file) else b"" for file in files]


def config_digest(home: Path, cwd: Path) -> str:
    return hashlib.sha256(b"\0".join([bytes(home), *config_texts(home, cwd)])).hexdigest()
