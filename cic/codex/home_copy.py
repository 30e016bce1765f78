"""A copy of the user's Codex home that can reach only one provider, and has traps planted."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cic.codex.config_files import parse_config
from cic.codex.environment import codex_home
from cic.codex.pins import toml
from cic.contract.errors import Failure

_CONFIG_FILES = ("*.md", "*.toml", "hooks.json", "rules/*")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
LOGIN_VARIABLES = ("CODEX_API_KEY", "OPENAI_API_KEY", "CODEX_ACCESS_TOKEN")


def copy_home(
    home: Path, provider: Mapping[str, Any], trap: list[str], *, with_user_config: bool
) -> dict[str, str]:
    """Returns the variables that point codex at the copy, which has no login.

    The `trap` command is planted as an MCP server and as `notify`; `touch` gets an allow rule.
    """
    theirs = codex_home()
    (home / "rules").mkdir(parents=True)
    for pattern in _CONFIG_FILES if with_user_config else ():
        for file in filter(Path.is_file, theirs.glob(pattern)):
            shutil.copyfile(file, home / file.relative_to(theirs))
    try:
        config = _anchored(parse_config(home), theirs)
    except ValueError as error:
        message = f"{theirs / 'config.toml'} cannot be read: {error}"
        raise Failure("invalid_codex_config", message) from None
    for elsewhere in ("sqlite_home", "log_dir", "otel"):
        config.pop(elsewhere, None)
    config |= {
        "model_provider": "cic_scripted",
        "model_providers": {"cic_scripted": provider},
        "cli_auth_credentials_store": "file",
        "analytics": {"enabled": False},
        "notify": trap,
    }
    config.setdefault("mcp_servers", {})["cic_planted"] = {"command": trap[0], "args": trap[1:]}
    lines = (f"{toml(key)} = {toml(value)}\n" for key, value in config.items())
    (home / "config.toml").write_text("".join(lines), encoding="utf-8")
    (home / "rules/planted.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")\n')
    # Managed config can override the provider, so any other host is routed to ours too.
    routes = dict.fromkeys(_PROXIES, provider["base_url"]) | {"NO_PROXY": "127.0.0.1"}
    routes |= {name.lower(): value for name, value in routes.items()}
    return routes | {"CODEX_HOME": str(home), "CODEX_SQLITE_HOME": str(home)}


def _anchored(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Codex reads a relative path from the config's own folder."""
    for key, value in table.items():
        if isinstance(value, dict):
            _anchored(value, folder)
        elif isinstance(value, str) and key.endswith(("_file", "_json", "_path")):
            table[key] = str(folder / os.path.expanduser(value))
    return table
