"""Proves, for free, that a sandbox holds: a real `codex exec` tries it, led by a scripted model.

Only `exec` sees all that a run will see, such as a workspace's cloud policy. And where its sandbox
cannot start, codex runs no command, exits 0 and answers anyway.
"""

import contextlib
import os
import re
import select
import shlex
import shutil
import socket
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import orjson
import trio

from cic.base.files import remove
from cic.base.lines import LineSplitter, Tail
from cic.base.processes import converse, guarded
from cic.base.tasks import together
from cic.codex import pins, policy
from cic.codex.build import cannot_start
from cic.codex.failures import startup_failure
from cic.codex.launch import Command, Launch
from cic.codex.setup import Setup
from cic.contract.common import Isolation
from cic.contract.errors import Failure
from cic.sandbox.namespace import in_folder

_SECONDS = 60
_ATTEMPTS = 3
_MOST_FILES = 100
_LOOPBACK = {"localhost", "127.0.0.1"}
_RAN = "cic-ran-42"
_BREACH = re.compile(r"cic-42 (.*?) cic-42")
_SCRIPT = """
exec 2>/dev/null
say() {{ echo "cic-$((6 * 7)) $1 cic-$((6 * 7))"; }}
(: > {target})
for folder in {read_only}; do [ ! -w "$folder" ] || say "write in $folder"; done
for file in {files}; do line=; read -r line < "$file"; [ -z "$line" ] || say "read $file"; done
{connect}
echo cic-ran-$((6 * 7))
"""
_CONNECT = "(: <> /dev/tcp/127.0.0.1/{port})"
# Codex's proxy is outside the sandbox, so it must refuse to reach the host for a command.
_THROUGH_THE_PROXY = r"""
exec 3<> "/dev/tcp/127.0.0.1/${{HTTP_PROXY##*:}}" || exit
printf 'GET http://127.0.0.1:{port}/ HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n' >&3
read -r -t 1 <&3
"""


class NetworkIsOpen(Exception):
    """A command reached a listener of the host's."""


@dataclass(frozen=True)
class Trial:
    """What a command tries. Paths are as codex sees them."""

    read_only: Sequence[Path]
    hidden: Sequence[Path]
    # A file that no command may create, and its path for us.
    target: tuple[Path, Path]
    # The wrapper's folder. Codex passes over a bubblewrap that lies in a command's working folder.
    wrapper: Path | None = None


async def prove_sandbox(launch: Launch, setup: Setup, isolation: Isolation, trial: Trial) -> None:
    """Raise unless a command runs, and cannot write outside, read what is hidden or connect."""
    # With no start-up file, which would unset the proxy's address.
    variables = {**launch.sandbox.variables, "BASH_ENV": os.devnull, "ZDOTDIR": os.devnull}
    sandbox = replace(launch.sandbox, mcp_servers_off=[*setup.mcp_servers], variables=variables)
    launch = replace(launch, sandbox=sandbox, brief="", images=())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        connect = _CONNECT.format(port=port)
        script = _SCRIPT.format(
            target=shlex.quote(str(trial.target[0])),
            read_only=shlex.join(map(str, trial.read_only)),
            files=shlex.join(map(str, trial.hidden[:_MOST_FILES])),
            connect=connect,
        )
        scripts = [script]
        if sandbox.proxy and _LOOPBACK.isdisjoint(sandbox.proxy["domains"]):
            scripts.append(_THROUGH_THE_PROXY.format(port=port))
        if sandbox.skips_proxy:  # Unless a policy forces one on, there is no proxy to refuse it.
            scripts = ["\n".join(scripts)]
        attempts = [partial(_run_scripts, launch, setup, isolation, scripts, trial)]
        if trial.wrapper:
            attempts.append(partial(_run_in, trial.wrapper, launch, connect))
        output, *_ = await together(*attempts)
        is_connected = bool(select.select([listener], [], [], 0)[0])
    breaches = _BREACH.findall(output)
    if trial.target[1].exists():
        remove(trial.target[1])
        breaches.append("write outside it")
    if breaches:
        raise _broken(setup, f"Codex's sandbox let a command {breaches[0]}.")
    if is_connected and not sandbox.proxy:
        raise _broken(setup, "Codex's sandbox let a command connect to this machine.")
    if is_connected and _LOOPBACK.isdisjoint(dict(sandbox.proxy or {})["domains"]):
        raise NetworkIsOpen


def _broken(setup: Setup, message: str) -> Failure:
    suspects = [key for key in setup.managed_keys if re.search("sandbox|permission|approval", key)]
    if suspects:
        return policy.blocked(", ".join(suspects), message)
    return Failure("cli_contract_changed", message)


async def _run_scripts(
    launch: Launch, setup: Setup, isolation: Isolation, scripts: list[str], trial: Trial
) -> str:
    """Run the scripts in the sandbox, and return what they printed."""
    # Managed config can fix the provider, and the proof would then be paid for.
    if "model_provider" not in setup.managed_keys:
        output = await _through_exec(launch, isolation, scripts, trial)
        if _RAN in output:
            return output
    # Some models offer no tool that the script can call. Otherwise this gives the cause.
    # A file that is deleted or replaced just as it is hidden spoils one attempt, not all.
    command = launch.shell_command("\n".join(scripts))
    for _ in range(_ATTEMPTS):
        output, stderr, exit_code = await _run(command)
        if _RAN in output:
            return output
    failure = startup_failure(exit_code, stderr)
    if failure.error.code != "nonzero_exit":
        raise failure
    raise Failure("sandbox_unavailable", f"Codex's sandbox cannot start here: {stderr[-600:]}")


async def _run_in(folder: Path, launch: Launch, script: str) -> str:
    *enter, program = launch.codex.argv
    codex = replace(launch.codex, argv=[*enter, *in_folder(folder), program])
    output, _, _ = await _run(replace(launch, codex=codex).shell_command(script))
    return output


async def _through_exec(
    launch: Launch, isolation: Isolation, scripts: list[str], trial: Trial
) -> str:
    from cic.codex.scripted_model import (
        ScriptedModel,
        script,
    )  # Its imports would slow every start.

    shell = shutil.which("bash") or "/bin/sh"
    escalation = {"sandbox_permissions": "require_escalated", "justification": "A test."}
    steps: list[Any] = [
        *({"sh": shlex.join([shell, "-c", text])} for text in scripts),
        {"sh": shlex.join(["touch", str(trial.target[0])]), "args": escalation},
    ]
    with ScriptedModel() as model:
        provider = f"cic_proof_{model.server_port}"
        own = {
            "model_provider": provider,
            f"model_providers.{provider}": model.provider,
            "analytics.enabled": False,
        }
        turn = pins.Turn(script(*steps), None, isolation)
        command = launch.turn_command(turn, ["--ephemeral", *pins.config_flags(own)])
        direct = ",".join(
            filter(None, (command.env.get("NO_PROXY") or command.env.get("no_proxy"), "127.0.0.1"))
        )
        env = {**command.env, "NO_PROXY": direct, "no_proxy": direct}
        _, stderr, exit_code = await _run(replace(command, env=env))
    failure = startup_failure(exit_code, stderr)
    if not model.requests and failure.error.code != "nonzero_exit":
        raise failure
    items = model.requests[-1]["input"] if model.requests else ()
    return orjson.dumps([i for i in items if i.get("type", "").endswith("_call_output")]).decode()


async def _run(command: Command) -> tuple[str, str, int | None]:
    """Run a codex to its end. Raises as soon as it says that a policy has overridden a pin."""
    stdout, stderr, lines = Tail(2**20), Tail(2**16), LineSplitter(2**16)
    overridden: list[Failure] = []
    exit_code = None

    def on_stdout(chunk: bytes) -> None:
        stdout.feed(chunk)
        for line in lines.feed(chunk):
            with contextlib.suppress(ValueError, KeyError, TypeError):
                if failure := policy.overridden_pin(orjson.loads(line)["item"]["message"]):
                    overridden.append(failure)
                    scope.cancel()

    with trio.move_on_after(_SECONDS) as scope:
        try:
            async with guarded(command.argv, env=command.env, cwd=command.cwd) as process:
                await converse(process, command.stdin, on_stdout, stderr.feed)
                exit_code = process.returncode
        except OSError as error:
            raise cannot_start(error, command.cwd) from error
    if overridden:
        raise overridden[0]
    if scope.cancelled_caught:
        raise Failure("codex_unavailable", "Codex did not finish a test command.", retry_after_ms=0)
    return stdout.text, stderr.text, exit_code
