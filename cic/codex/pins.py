"""Builds the codex command line, overriding every setting that could weaken the sandbox.

`--sandbox` is never passed: it leaves MCP servers, hooks and allow rules running outside the
sandbox, and it silently discards a permission profile's denials.
"""

import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, time
from pathlib import Path
from typing import Any, Literal

import orjson

from cic.codex.build import Build
from cic.codex.environment import FOR_COMMANDS
from cic.contract.common import Isolation

Access = Literal["read", "write", "deny"]

# Each acts outside the sandbox, restores hidden variables, or can waste the whole deadline.
DISABLED_FEATURES = (
    *("hooks", "plugins", "apps", "remote_plugin", "multi_agent", "multi_agent_v2", "memories"),
    *("shell_snapshot", "shell_snapshot_v2", "image_generation", "goals", "browser_use"),
    *("computer_use", "skill_mcp_dependency_install", "unbounded_connection_retries"),
    *("sleep_tool", "request_permissions_tool", "use_legacy_landlock"),
    *("enable_fanout", "config_tools", "multi_env_copy_file", "exec_permission_approvals"),
    *("agent_message_board", "agent_message_board_mcp", "standalone_web_search"),
    "statsig_gates",  # It fetches switches from OpenAI, and offline delays each exit by 5 s.
)
GLOB_SYNTAX = re.compile(r"[*?\[\]]")


@dataclass(frozen=True)
class Sandbox:
    """What one run's commands may touch. Paths are as commands see them.

    Codex resolves each entry of `access` anew for every command. So no entry may lie where a
    command could replace it, or a folder above it, with a link.
    """

    cwd: Path
    root: Path
    temp: Path
    access: Mapping[str, Access] = field(default_factory=dict)
    denied: Sequence[Path] = ()
    # The settings of Codex's proxy, which gives commands sockets. With none, they have no sockets.
    proxy: Mapping[str, Any] | None = None
    # Whether a wrapper confines those sockets instead. A policy may still switch the proxy on.
    skips_proxy: bool = False
    variables: Mapping[str, str] = field(default_factory=dict)
    pass_env: Sequence[str] = ()
    # A trusted project's settings. Codex is not left to load them from a copy that it can edit.
    project_config: Mapping[str, Any] = field(default_factory=dict)
    mcp_servers_off: Sequence[str] = ()
    # The name of one of the user's config files, to layer under the pins.
    profile: str | None = None


@dataclass(frozen=True)
class Turn:
    prompt: str
    # The shape that the answer must take, as JSON Schema.
    schema: Mapping[str, Any] | None
    isolation: Isolation
    model: str | None = None
    effort: str | None = None
    resume: str | None = None


def toml(value: Any) -> str:
    """Write an inline TOML value. Strings and keys are always quoted, so text stays text."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{toml(key)}={toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(toml, value)) + "]"
    if isinstance(value, float | date | time):
        return str(value)
    return orjson.dumps(value).decode().replace("\x7f", "\\u007f")


def config_flags(settings: Mapping[str, Any]) -> list[str]:
    flags = []
    for key, value in settings.items():
        if key != "features":
            flags += ["-c", f"{key}={toml(value)}"]
    # New builds refuse some features as `-c` keys, yet take them as options.
    for name, value in settings.get("features", {}).items():
        if isinstance(value, bool):
            flags += ["--enable" if value else "--disable", name]
        else:
            flags += ["-c", f"features.{name}={toml(value)}"]
    return flags


def merged(*tables: Mapping[str, Any]) -> dict[str, Any]:
    """Merge config tables as Codex merges its layers: the last value wins, at any depth."""
    result: dict[str, Any] = {}
    for table in tables:
        for key, value in table.items():
            are_tables = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = merged(result[key], value) if are_tables else value
    return result


def fixed_pins(build: Build) -> dict[str, Any]:
    """List the pins that are the same in every run."""
    return {
        "approval_policy": "never",
        "web_search": "disabled",
        "notify": [],
        # A login shell would read back the keys that people export in their profile.
        "allow_login_shell": False,
        "features": {name: False for name in DISABLED_FEATURES if name in build.features},
        **({"agents": {"enabled": False}} if build.has_agents_switch else {}),
    }


def _denials(paths: Sequence[Path]) -> dict[str, str | int]:
    """Write deny entries. Codex reads glob characters as a glob, and older builds need `**`."""
    denials: dict[str, str | int] = {}
    depth = 0
    for path in paths:
        odd = next((at for at, part in enumerate(path.parts) if GLOB_SYNTAX.search(part)), None)
        if odd is None:
            denials[str(path)] = "deny"
            continue
        rest = re.sub(r"[*?\[\]{}\\]", "?", "/".join(path.parts[odd:]))
        denials[f"{Path(*path.parts[:odd])}/**/{rest}{'/**' if path.is_dir() else ''}"] = "deny"
        depth = max(depth, len(path.parts) - odd + (8 if path.is_dir() else 0))
    return denials | ({"glob_scan_max_depth": depth} if depth else {})


def profile_pins(filesystem: Mapping[str, Any], network: Mapping[str, Any]) -> dict[str, Any]:
    """Write a permission profile, and select it."""
    # Codex would take these for globs. As workspace roots, they stay paths.
    odd = {at: True for at, how in filesystem.items() if how == "read" and GLOB_SYNTAX.search(at)}
    entries = {at: how for at, how in filesystem.items() if at not in odd}
    profile: dict[str, Any] = {"filesystem": entries, "network": network}
    if odd:
        entries[":workspace_roots"], profile["workspace_roots"] = {".": "read"}, odd
    # A user's profile of the same name would be merged in, and could widen this one.
    name = f"cic_{secrets.token_hex(8)}"
    return {"default_permissions": name, "permissions": {name: profile}}


def _profile_option(sandbox: Sandbox) -> list[str]:
    return [f"--profile={sandbox.profile}"] if sandbox.profile else []


def _sandbox_pins(build: Build, sandbox: Sandbox) -> dict[str, Any]:
    network = {"enabled": sandbox.proxy is not None, **(sandbox.proxy or {})}
    proxy = network | ({"enabled": False} if sandbox.skips_proxy else {})
    folders = (sandbox.cwd, *sandbox.cwd.parents)
    pins = {
        "shell_environment_policy": {
            "inherit": "all",
            "ignore_default_excludes": True,
            "experimental_use_profile": False,
            "set": sandbox.variables,
            "include_only": [*FOR_COMMANDS, *sandbox.variables, *sandbox.pass_env],
        },
        # Older builds would also write their own trust into the user's config.toml.
        "projects": {str(folder): {"trust_level": "untrusted"} for folder in folders},
        # By name: an empty table would only be merged.
        "mcp_servers": {name: {"enabled": False} for name in sandbox.mcp_servers_off},
        # The user's own proxy settings outrank a profile's, so they are overridden there too.
        "features": {"network_proxy": proxy} if "network_proxy" in build.features else {},
    }
    profile = profile_pins({**sandbox.access, **_denials(sandbox.denied)}, network)
    return merged(sandbox.project_config, fixed_pins(build), pins, profile)


def sandbox_argv(build: Build, sandbox: Sandbox, command: Sequence[str]) -> list[str]:
    """Build the arguments for one command under the same rules as the model's, with no model."""
    flags = config_flags(_sandbox_pins(build, sandbox))
    return ["sandbox", *_profile_option(sandbox), *flags, "--", *command]


def exec_argv(build: Build, sandbox: Sandbox, turn: Turn, options: Sequence[str]) -> list[str]:
    pins = _sandbox_pins(build, sandbox) | {
        "approvals_reviewer": "user",
        # Codex would list every path of the profile, and call the network open.
        "include_environment_context": False,
        "include_permissions_instructions": False,
        # AGENTS.md goes into the prompt. Codex would start three sandboxes to read it.
        "project_doc_max_bytes": 0,
        **({"model_reasoning_effort": turn.effort} if turn.effort else {}),
    }
    return [
        *("exec", "--json", "--skip-git-repo-check", "--ignore-rules", f"--cd={sandbox.cwd}"),
        *([] if turn.isolation == "inherit" else ["--ignore-user-config"]),
        *([f"--model={turn.model}"] if turn.model else []),
        *_profile_option(sandbox),
        *config_flags(pins),
        *options,
        # Last: on older builds a flag after `resume` drops those before it.
        *(["resume", turn.resume] if turn.resume else []),
        "-",
    ]
