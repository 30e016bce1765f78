"""Calling one tool from the command line."""

import contextlib
import sys
from typing import Any

import orjson

from cic.actors.services import Services
from cic.cli.activity import activity_line
from cic.cli.front import INTERRUPTED, Front
from cic.cli.session import run_session
from cic.config import Configuration
from cic.contract.budget import Envelope
from cic.contract.requests import MAX_WAIT_SECONDS
from cic.tools.call import Call
from cic.tools.table import TOOLS, call_tool

NOT_PASSED, ERROR = 1, 2


def invoke(
    name: str, front: Front | None, *, as_json: bool, until_done: bool = False, **arguments: Any
) -> int:
    tool = TOOLS[name]
    # A background job's default stays "summary", for Claude's sake if it fetches the result.
    if "detail" in tool.request.model_fields and not tool.background:
        arguments["detail"] = "full"
    if until_done:
        arguments["wait_seconds"] = MAX_WAIT_SECONDS
    calls: list[Call] = []

    async def command(services: Services, configuration: Configuration) -> int:
        with activity_line(is_wanted=until_done or (tool.spends and not front)) as progress:
            while True:
                calls.append(Call(services, configuration, progress=progress))
                envelope = await call_tool(tool, calls[-1], arguments, "full")
                if not (until_done and envelope.get("error", {}).get("code") == "job_running"):
                    break
        with contextlib.suppress(BrokenPipeError):
            _print(envelope, as_json)
        return exit_status(envelope)

    status = run_session(command, front)
    if status == INTERRUPTED and tool.spends and calls and (job_id := calls[-1].meta.job_id):
        with contextlib.suppress(OSError):  # The terminal may be gone.
            print(f"Cancelled. `cic result {job_id[:8]}` shows what was kept.", file=sys.stderr)
    return status


def exit_status(envelope: Envelope) -> int:
    if not envelope["ok"]:
        return ERROR
    verification = envelope.get("verification") or {"exit_code": 0}
    has_passed = envelope.get("verdict", "pass") == "pass" and verification["exit_code"] == 0
    return 0 if has_passed and envelope.get("ready", True) else NOT_PASSED


def _print(envelope: Envelope, as_json: bool) -> None:
    if as_json:
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        sys.stdout.buffer.write(orjson.dumps(envelope, option=options))
        sys.stdout.flush()
    else:
        from cic.cli.render import show

        show(envelope)
