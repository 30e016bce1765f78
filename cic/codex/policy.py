"""What a company's Codex policy, or the user's own profile, forbids. Policy outranks cic's pins."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cic.base.files import read_or_empty
from cic.codex import config_files
from cic.codex.config_files import (
    cloud_tables,
    dig,
    profile_config,
    project_config_texts,
    table_in,
    user_config,
)
from cic.codex.pins import DISABLED_FEATURES, merged
from cic.contract.errors import Failure

_FALLBACK = re.compile(r"(?:value for `([\w.]+)` )?is disallowed by requirements")
# The requirement behind each setting that cic pins.
_REQUIREMENTS = {
    "approval_policy": "allowed_approval_policies",
    "permission_profile": "allowed_permission_profiles or allowed_sandbox_modes",
    "default_permissions": "allowed_permission_profiles",
    "sandbox_mode": "allowed_sandbox_modes",
    "web_search": "allowed_web_search_modes",
    "web_search_mode": "allowed_web_search_modes",
    "allow_login_shell": "allow_login_shell",
    **{f"features.{name}": f"features.{name}" for name in DISABLED_FEATURES},
}


def blocked(key: str, source: str) -> Failure:
    message = f"Your company's Codex policy overrides a safety pin, with {key}. {source}"
    return Failure("blocked_by_policy", message)


def overridden_pin(warning: str) -> Failure | None:
    """Recognise Codex's warning that it has dropped one of our pins for the policy's value."""
    found = _FALLBACK.search(warning)
    if not found or (found[1] and found[1] not in _REQUIREMENTS):
        return None
    return blocked(_REQUIREMENTS.get(found[1], "a requirement"), f"Codex: {warning}")


def conflicts(pins: Mapping[str, Any], policy: Mapping[str, Any]) -> Iterator[str]:
    """Give the dotted keys to which the policy gives another value than the pins do."""
    for key in pins.keys() & policy.keys():
        ours, theirs = pins[key], policy[key]
        if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
            yield from (f"{key}.{inner}" for inner in conflicts(ours, theirs))
        elif ours != (theirs.get("enabled", ours) if isinstance(theirs, Mapping) else theirs):
            yield key


def _system_table(name: str) -> dict[str, Any]:
    return table_in(read_or_empty(config_files.SYSTEM_FOLDER / name))


def policy_denials(home: Path) -> list[str]:
    """List the paths and globs that requirements deny. Codex wants a profile to repeat them."""
    tables = [_system_table("requirements.toml"), *cloud_tables(home, "requirements_toml")]
    listed = (dig(table, "permissions", "filesystem").get("deny_read") for table in tables)
    patterns = (str(item) for items in listed if isinstance(items, list) for item in items)
    return [str(config_files.SYSTEM_FOLDER / os.path.expanduser(item)) for item in patterns]


def profile_denials(home: Path, cwd: Path, profile: str | None) -> list[str]:
    """List what the user's default permission profile denies. Relative ones are the project's."""
    own = merged(_system_table("config.toml"), user_config(home), profile_config(home, profile))
    everything = merged(own, *map(table_in, project_config_texts(cwd)))
    patterns: list[str] = []
    # Each by itself, so that a project's config can add denials and lift none.
    for config in (own, merged(everything, _system_table("managed_config.toml"))):
        names = [str(config.get("default_permissions"))]
        for name in names:
            table = dig(config, "permissions", name)
            patterns += _denied_in(dig(table, "filesystem"), "")
            names += {str(table.get("extends"))} - {*names}
    return [*dict.fromkeys(patterns)]


def _denied_in(entries: Mapping[str, Any], folder: str) -> Iterator[str]:
    for name, access in entries.items():
        is_project = name in (":workspace_roots", ":project_roots")
        if isinstance(access, Mapping) and (is_project or not name.startswith(":")):
            yield from _denied_in(access, "" if is_project else name)
        elif access in ("deny", "none") and not name.startswith(":"):
            yield os.path.join(folder, name)
