"""Free checks that come before a paid run."""

import os
from collections.abc import Mapping
from pathlib import Path

import orjson

from cic.base.files import remove
from cic.codex import pins
from cic.codex.build import Build, query
from cic.codex.config_files import user_config
from cic.codex.failures import startup_failure
from cic.codex.pins import Sandbox
from cic.contract.errors import Failure

_PROOF_ATTEMPTS = 4
_PROOF = """
exec 2>/dev/null; echo > "$1"; shift
for file; do line=; if read -r line < "$file" || [ -n "$line" ]; then echo "$file"; fi; done
echo ran
"""


async def list_mcp_servers(
    build: Build, sandbox: Sandbox, env: Mapping[str, str], home: Path
) -> dict[str, bool]:
    """The servers configured for this folder, and whether each is enabled.

    The output holds secrets: never log it.
    """
    # Listing contacts each enabled HTTP server, and waits up to 40 s for a silent one.
    remote = _remote_servers(home)
    settings = pins.trust_pins(build, sandbox) | pins.mcp_pins(remote)
    flags = [*pins.feature_flags(build), *pins.config_flags(settings)]
    done = await query(build.program, "mcp", "list", "--json", *flags, env=env, cwd=sandbox.cwd)
    if done.returncode:
        raise startup_failure(done.returncode, done.stderr.decode(errors="replace"))
    try:
        listed = orjson.loads(done.stdout)
        return {str(s["name"]): bool(s["enabled"]) or s["name"] in remote for s in listed}
    except (ValueError, TypeError, KeyError):
        message = "`codex mcp list` is unreadable, so its MCP servers cannot be switched off."
        raise Failure("cli_contract_changed", message) from None


def _remote_servers(home: Path) -> list[str]:
    servers = user_config(home).get("mcp_servers")
    return [
        name
        for name, server in (servers.items() if isinstance(servers, dict) else ())
        if isinstance(server, dict) and "url" in server and server.get("enabled", True)
    ]


async def prove_sandbox(
    build: Build, sandbox: Sandbox, env: Mapping[str, str], hidden_file: Path
) -> None:
    """Raise unless a command runs, writes nothing outside and reads nothing hidden.

    Where its sandbox cannot start, codex runs no command, exits 0 and answers anyway; and an
    older build ignores config keys that it does not know.
    """
    target = hidden_file.parent.with_name("cic-written-from-the-sandbox")
    files = [hidden_file, *filter(os.path.isfile, sandbox.mounts.hidden)]
    command = ["/bin/sh", "-c", _PROOF, "sh", str(target), *map(str, files)]
    # A file that is deleted or replaced just as it is hidden spoils one attempt, not all.
    for _ in range(_PROOF_ATTEMPTS):
        done = await query(*pins.sandbox_argv(build, sandbox, command), env=env, cwd=sandbox.cwd)
        if done.stdout == b"ran\n":
            break
    said, output = done.stderr.decode(errors="replace"), done.stdout.decode(errors="replace")
    if not output.endswith("ran\n"):
        failure = startup_failure(done.returncode, said)
        if failure.error.code != "nonzero_exit":
            raise failure
        raise Failure("sandbox_unavailable", f"Codex's sandbox cannot start here: {said[-600:]}")
    if target.exists():
        remove(target)
        raise Failure("cli_contract_changed", "Codex's sandbox let a command write outside it.")
    if readable := output.removesuffix("ran\n"):
        raise Failure("cli_contract_changed", f"Codex's sandbox fails to hide {readable}")
