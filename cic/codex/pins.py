"""The command line that keeps Codex shut, whatever its config files say.

`--sandbox` is never passed: it leaves MCP servers, hooks and allow rules running outside the
sandbox, and it silently discards a permission profile's denials.
"""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time
from pathlib import Path
from typing import Any

import orjson

from cic.codex.build import Build
from cic.codex.environment import FOR_COMMANDS
from cic.contract.common import Isolation

# Each acts outside the sandbox, restores hidden variables, or can waste the whole deadline.
DISABLED_FEATURES = (
    *("hooks", "plugins", "apps", "remote_plugin", "multi_agent", "multi_agent_v2", "memories"),
    *("shell_snapshot", "shell_snapshot_v2", "image_generation", "goals", "browser_use"),
    *("computer_use", "skill_mcp_dependency_install", "unbounded_connection_retries"),
    *("sleep_tool", "network_proxy", "request_permissions_tool", "use_legacy_landlock"),
    *("enable_fanout", "config_tools", "multi_env_copy_file", "exec_permission_approvals"),
    *("agent_message_board", "agent_message_board_mcp", "standalone_web_search"),
)
_GLOB_SYNTAX = re.compile(r"[*?\[\]]")


@dataclass(frozen=True)
class Mounts:
    # With none named, the whole disk.
    readable: Sequence[str] = ()
    denied: Sequence[Path] = ()
    # What commands must be unable to read, whether it is denied or left out.
    hidden: Sequence[Path] = ()


@dataclass(frozen=True)
class Sandbox:
    """What one run's commands may touch. With nothing `writable`, it is read-only."""

    cwd: Path
    root: Path
    temp: Path
    writable: Sequence[Path] = ()
    mounts: Mounts = field(default_factory=Mounts)
    variables: Mapping[str, str] = field(default_factory=dict)
    pass_env: Sequence[str] = ()


@dataclass(frozen=True)
class Turn:
    prompt: str
    # The shape that the answer must take, as JSON Schema.
    schema: Mapping[str, Any] | None
    isolation: Isolation
    model: str | None = None
    effort: str | None = None
    resume: str | None = None
    # Whether the project may have an AGENTS.md.
    has_instructions: bool = True


def toml(value: Any) -> str:
    """An inline TOML value. Strings and keys are always quoted, so text stays text."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{toml(key)}={toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(toml, value)) + "]"
    if isinstance(value, float | date | time):
        return str(value)
    return orjson.dumps(value).decode().replace("\x7f", "\\u007f")


def config_flags(settings: Mapping[str, Any]) -> list[str]:
    return [part for key, value in settings.items() for part in ("-c", f"{key}={toml(value)}")]


def _denials(paths: Sequence[Path]) -> dict[str, str | int]:
    """Codex reads a path with glob characters as a glob, and older builds need its `**`."""
    denials: dict[str, str | int] = {}
    depth = 0
    for path in paths:
        odd = next((at for at, part in enumerate(path.parts) if _GLOB_SYNTAX.search(part)), None)
        if odd is None:
            denials[str(path)] = "deny"
            continue
        rest = re.sub(r"[*?\[\]{}\\]", "?", "/".join(path.parts[odd:]))
        denials[f"{Path(*path.parts[:odd])}/**/{rest}{'/**' if path.is_dir() else ''}"] = "deny"
        depth = max(depth, len(path.parts) - odd + (8 if path.is_dir() else 0))
    return denials | ({"glob_scan_max_depth": depth} if depth else {})


def permission_pins(sandbox: Sandbox) -> dict[str, Any]:
    # A user's profile of the same name would be merged in, and could widen this one.
    name = f"cic_{secrets.token_hex(8)}"
    writable = {str(path): "write" for path in sandbox.writable}
    readable = [":minimal", *sandbox.mounts.readable]
    base = dict.fromkeys(readable if sandbox.mounts.readable else [":root"], "read")
    filesystem = base | _denials(sandbox.mounts.denied) | writable
    return {
        "default_permissions": name,
        f"permissions.{name}": {"filesystem": filesystem, "network": {"enabled": False}},
    }


def environment_pins(sandbox: Sandbox) -> dict[str, Any]:
    return {
        # A login shell would read back the keys that people export in their profile.
        "allow_login_shell": False,
        "shell_environment_policy": {
            "inherit": "all",
            "ignore_default_excludes": True,
            "experimental_use_profile": False,
            "include_only": [*FOR_COMMANDS, *sandbox.variables, *sandbox.pass_env],
        },
    }


def trust_pins(build: Build, sandbox: Sandbox) -> dict[str, Any]:
    if not (build.trusts_silently and sandbox.writable):
        return {}
    folders = {str(sandbox.root), str(sandbox.cwd)}
    return {"projects": {folder: {"trust_level": "untrusted"} for folder in sorted(folders)}}


def mcp_pins(servers: Sequence[str]) -> dict[str, Any]:
    """Servers are switched off by name: an empty table would only be merged."""
    return {"mcp_servers": {name: {"enabled": False} for name in servers}} if servers else {}


def feature_flags(build: Build) -> list[str]:
    names = [name for name in DISABLED_FEATURES if name in build.features]
    return [part for name in names for part in ("--disable", name)]


def sandbox_flags(build: Build, sandbox: Sandbox) -> list[str]:
    pins = permission_pins(sandbox) | environment_pins(sandbox) | trust_pins(build, sandbox)
    return [*feature_flags(build), *config_flags(pins)]


def sandbox_argv(build: Build, sandbox: Sandbox, command: Sequence[str]) -> list[str]:
    """One command under the same rules as the model's, with no model."""
    return [build.program, "sandbox", *sandbox_flags(build, sandbox), "--", *command]


def exec_argv(
    build: Build, sandbox: Sandbox, turn: Turn, servers_off: Sequence[str], schema: Path | None
) -> list[str]:
    pins: dict[str, Any] = {"approval_policy": "never", "web_search": "disabled", "notify": []}
    # It would list every readable path, so the contents of the user's home folder.
    pins["include_environment_context"] = False
    if not turn.has_instructions:  # Codex would start two sandboxes to look for them.
        pins["project_doc_max_bytes"] = 0
    if build.has_agents_switch:
        pins["agents.enabled"] = False
    if turn.effort:
        pins["model_reasoning_effort"] = turn.effort
    return [
        *(build.program, "exec", "--json", "--skip-git-repo-check", "--ignore-rules"),
        f"--cd={sandbox.cwd}",
        *([f"--output-schema={schema}"] if schema else []),
        *([] if turn.isolation == "inherit" else ["--ignore-user-config"]),
        *([f"--model={turn.model}"] if turn.model else []),
        *sandbox_flags(build, sandbox),
        *config_flags(pins | mcp_pins(servers_off)),
        # Last: on older builds a flag after `resume` drops those before it.
        *(["resume", turn.resume] if turn.resume else []),
        "-",
    ]
