"""Free checks that come before a paid run."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import orjson

from cic.base.files import read_or_empty, remove
from cic.codex import pins
from cic.codex.build import Build, query
from cic.codex.failures import startup_failure
from cic.codex.pins import Sandbox
from cic.contract.errors import Failure

_PROOF = """
exec 2>/dev/null; echo > "$1"; shift
for file; do line=; if read -r line < "$file" || [ -n "$line" ]; then echo "$file"; fi; done
echo ran
"""


def config_digest(env: Mapping[str, str], home: Path, cwd: Path) -> str:
    """Changes whenever a file that codex could take its config from does."""
    home = Path(env.get("CODEX_HOME") or home)
    files = [
        *sorted(home.glob("*.toml")),
        *sorted(home.glob("cloud*.json")),
        *sorted(Path("/etc/codex").glob("*.toml")),
        *(folder / ".codex/config.toml" for folder in (cwd, *cwd.parents)),
    ]
    contents = (read_or_empty(file) if file.is_file() else b"" for file in files)
    return hashlib.sha256(b"\0".join([bytes(home), *contents])).hexdigest()


async def list_mcp_servers(build: Build, sandbox: Sandbox, env: Mapping[str, str]) -> list[str]:
    """The servers that a run in this folder would start. The output holds secrets: never log it."""
    flags = [*pins.feature_flags(build), *pins.config_flags(pins.trust_pins(build, sandbox))]
    done = await query(build.program, "mcp", "list", "--json", *flags, env=env, cwd=sandbox.cwd)
    if done.returncode:
        raise startup_failure(done.returncode, done.stderr.decode(errors="replace"))
    try:
        return [str(server["name"]) for server in orjson.loads(done.stdout)]
    except (ValueError, TypeError, KeyError):
        message = "`codex mcp list` is unreadable, so its MCP servers cannot be switched off."
        raise Failure("cli_contract_changed", message) from None


async def prove_sandbox(
    build: Build, sandbox: Sandbox, env: Mapping[str, str], hidden_file: Path
) -> None:
    """Raise unless a command runs, writes nothing outside and reads nothing denied.

    Where its sandbox cannot start, codex runs no command, exits 0 and answers anyway; and an
    older build ignores config keys that it does not know.
    """
    target = hidden_file.parent.with_name("cic-written-from-the-sandbox")
    files = [hidden_file, *(path for path in sandbox.denied if path.is_file())]
    command = ["/bin/sh", "-c", _PROOF, "sh", str(target), *map(str, files)]
    done = await query(*pins.sandbox_argv(build, sandbox, command), env=env, cwd=sandbox.cwd)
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
