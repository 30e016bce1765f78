"""Codex's own config files, which cic reads and never writes."""

import contextlib
import hashlib
import os
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import orjson
import tomli

from cic.base.files import read_or_empty
from cic.config import variable
from cic.contract.errors import Failure

SYSTEM_FOLDER = Path("/etc/codex")
_CLOUD_CACHE = "cloud-config-bundle-cache.json"


def _parse(text: bytes) -> dict[str, Any]:
    return tomli.loads(text.decode("utf-8-sig"))


def parse_config(home: Path) -> dict[str, Any]:
    return _parse(read_or_empty(home / "config.toml"))


def table_in(text: bytes) -> dict[str, Any]:
    """Parse TOML, or give nothing where it is broken: codex reports that itself, and better."""
    try:
        return _parse(text)
    except ValueError:
        return {}


def user_config(home: Path) -> dict[str, Any]:
    return table_in(read_or_empty(home / "config.toml"))


def profile_config(home: Path, name: str | None) -> dict[str, Any]:
    """Read the file that `--profile` layers on. Codex itself ignores one that is missing."""
    if not name:
        return {}
    path = home / f"{name}.config.toml"
    try:
        return _parse(path.read_bytes())
    except OSError as error:
        message = f"{variable('profile')} needs {path}: {error.strerror}."
        raise Failure("invalid_config", message, field=variable("profile")) from None
    except ValueError as error:
        raise Failure("invalid_codex_config", f"{path} cannot be read: {error}") from None


def dig(table: Any, *keys: str) -> dict[str, Any]:
    """Find the table under these keys, or give an empty one."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}


def _cloud_payload(home: Path) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        return dig(orjson.loads(read_or_empty(home / _CLOUD_CACHE)), "signed_payload")
    return {}


def cloud_tables(home: Path, kind: str) -> Iterator[dict[str, Any]]:
    """Give a workspace's `config_toml` or `requirements_toml`, as Codex last fetched them."""
    for fragment in dig(_cloud_payload(home), "bundle", kind).get("enterprise_managed") or ():
        yield table_in(str(dig(fragment).get("contents", "")).encode())


def is_cloud_policy_stale(home: Path) -> bool:
    """Say whether the next codex will fetch its workspace's policy anew."""
    with contextlib.suppress(KeyError, ValueError, TypeError):
        return datetime.fromisoformat(_cloud_payload(home)["expires_at"]).timestamp() < time.time()
    return False


def _read_file(path: Path) -> bytes:
    return read_or_empty(path) if os.path.isfile(path) else b""


def project_config_texts(cwd: Path) -> list[bytes]:
    return [_read_file(at / ".codex/config.toml") for at in reversed([cwd, *cwd.parents])]


def config_digest(home: Path, cwd: Path) -> str:
    """Digest every file that codex could take its config or policy from."""
    files = [*sorted(home.glob("*.toml")), *sorted(SYSTEM_FOLDER.glob("*.toml"))]
    cloud = orjson.dumps(_cloud_payload(home).get("bundle"))
    texts = [bytes(home), cloud, *map(_read_file, files), *project_config_texts(cwd)]
    return hashlib.sha256(b"\0".join(texts)).hexdigest()
