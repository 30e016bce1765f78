"""The user's Codex set-up for one folder, as codex itself resolves it from all of its layers."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from cic.codex import pins, policy
from cic.codex.app_server import Replies, ask_app_server
from cic.codex.build import Build
from cic.codex.config_files import cloud_tables, dig, profile_config
from cic.codex.environment import LOADER_VARIABLES, codex_home
from cic.codex.failures import startup_failure
from cic.contract.common import Model
from cic.contract.errors import Failure

_SECONDS = 30
# A trusted project's settings that shape the model's work, and cannot widen its sandbox.
_PASSED_ON = re.compile(
    r"model(?!_provider)\w*|review_model|personality|service_tier|(developer_)?instructions"
    r"|(experimental_)?compact_prompt\w*|tool_output_token_limit|skills|tools"
)


class Setup(Model):
    # Those that Codex would start by itself, and whether each is enabled.
    mcp_servers: dict[str, bool] = {}
    project_config: dict[str, Any] = {}
    # The names in `shell_environment_policy.set`. Only the loader's come with their values.
    variables: dict[str, str | None] = {}
    instruction_names: list[str] = []
    instruction_bytes: int = 32 * 2**10
    # The hosts that the user's own proxy settings allow.
    proxy_hosts: list[str] = []
    review_model: str | None = None
    why_no_sockets: str | None = None
    # The top-level keys of managed config, which outranks the pins.
    managed_keys: list[str] = []


async def read_setup(
    build: Build,
    env: Mapping[str, str],
    cwd: Path,
    kept_servers: Sequence[str],
    profile: str | None,
) -> Setup:
    """Read the set-up. Raises `blocked_by_policy` where a policy would override a pin."""
    layered = profile_config(codex_home(), profile)  # The app server takes no profile.
    requests = {
        "config/read": {"includeLayers": True, "cwd": str(cwd)},
        "configRequirements/read": None,
    }
    denied = dict.fromkeys(policy.policy_denials(codex_home()), "deny")
    permissions = pins.profile_pins({":minimal": "read", **denied}, {"enabled": False})
    replies = await ask_app_server(build, env, requests, _SECONDS, permissions)
    if replies.results.keys() != requests.keys():
        raise _unanswered(replies)
    if failure := next(filter(None, map(policy.overridden_pin, replies.warnings)), None):
        raise failure
    try:
        return _distil(build, replies, {name.casefold() for name in kept_servers}, layered)
    except ValueError, TypeError, KeyError, AttributeError:
        message = "Codex's report of its config is unreadable, so the pins cannot be checked."
        raise Failure("cli_contract_changed", message) from None


def _unanswered(replies: Replies) -> Failure:
    if said := replies.errors.get("config/read"):
        return startup_failure(1, f"Error loading config: {said}")
    if replies.errors:
        return Failure("cli_contract_changed", "Codex does not report its policy.")
    failure = startup_failure(1, replies.stderr.text)
    if failure.error.code != "nonzero_exit":
        return failure
    return Failure("codex_unavailable", f"Codex did not report its config. {failure}")


def _distil(build: Build, replies: Replies, kept: set[str], profile: dict[str, Any]) -> Setup:
    effective = replies.results["config/read"]["config"]
    known = {*effective}
    requirements = dig(replies.results["configRequirements/read"], "requirements")
    # Listed from the strongest down.
    layers = [x for x in replies.results["config/read"]["layers"] if not x.get("disabledReason")]
    kinds = [layer["name"]["type"] for layer in layers]
    managed = layers[: kinds.index("sessionFlags")]

    def combined(chosen: list[Any]) -> dict[str, Any]:
        return pins.merged(*(layer["config"] for layer in reversed(chosen)))

    project = combined([layer for layer in layers if layer["name"]["type"] == "project"])
    # With the user's config ignored, this codex had no login to fetch the workspace's config.
    cloud = [] if "enterpriseManaged" in kinds else cloud_tables(codex_home(), "config_toml")
    others = combined([layer for layer in layers if layer["name"]["type"] != "project"])
    others, effective = pins.merged(others, profile), pins.merged(effective, profile, project)
    own_servers = {n: s for n, s in dig(project, "mcp_servers").items() if n.casefold() in kept}
    servers = pins.merged(dig(pins.merged(*cloud, others), "mcp_servers"), own_servers)

    off = {name: {"enabled": False} for name in servers if name.casefold() not in kept}
    pinned = pins.fixed_pins(build) | {"mcp_servers": off}
    required = {"features": dig(requirements, "featureRequirements")}
    for source, table in (("requirements", required), ("managed config", combined(managed))):
        if keys := sorted(policy.conflicts(pinned, table)):
            raise policy.blocked(", ".join(keys), f"It is set in Codex's {source}.")

    variables = dig(effective, "shell_environment_policy", "set")
    features = {n: on for n, on in dig(project, "features").items() if n in build.features}
    features.pop("network_proxy", None)
    environment = dig(project, "shell_environment_policy")
    hosts = dig(others, "features", "network_proxy", "domains")
    return Setup(
        mcp_servers={name: server.get("enabled", True) for name, server in servers.items()},
        project_config={
            **{k: v for k, v in project.items() if _PASSED_ON.fullmatch(k) and k in known},
            "features": features,
            "mcp_servers": own_servers,
            "shell_environment_policy": {
                key: environment[key] for key in ("set", "exclude") if key in environment
            },
        },
        variables={n: v if n in LOADER_VARIABLES else None for n, v in variables.items()},
        instruction_names=effective.get("project_doc_fallback_filenames") or [],
        instruction_bytes=effective["project_doc_max_bytes"],
        review_model=effective.get("review_model"),
        proxy_hosts=[name for name, rule in hosts.items() if rule == "allow"],
        why_no_sockets=_why_no_sockets(build, requirements, combined(managed), hosts),
        managed_keys=sorted(combined(managed)),
    )


def _why_no_sockets(
    build: Build, requirements: dict[str, Any], managed: dict[str, Any], hosts: dict[str, Any]
) -> str | None:
    """Say why Codex's proxy cannot be trusted to keep the network shut, if it cannot."""
    if "network_proxy" not in build.features:
        return "this codex has no network proxy"
    if dig(requirements, "featureRequirements").get("network_proxy") is False:
        return "your company's Codex policy switches features.network_proxy off"
    if dig(managed, "features").get("network_proxy", True) is not True:
        return "your company's managed Codex config sets features.network_proxy"
    if dig(requirements, "network"):
        return "your company's Codex policy has network rules of its own"
    if hosts.get("*") == "allow":
        return "your Codex config allows every host in features.network_proxy"
    return None
