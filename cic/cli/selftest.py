"""`cic selftest`."""

import os
import tempfile
from pathlib import Path
from typing import Any

from cic.actors.services import Services
from cic.cli.invoke import ERROR, NOT_PASSED
from cic.cli.render import draw, envelope_lines
from cic.cli.session import run_session
from cic.cli.text import Line, line
from cic.codex.scripted_model import ScriptedModel
from cic.config import Configuration, variable
from cic.contract.budget import Envelope
from cic.contract.errors import Failure
from cic.selftest.checks import SCENES, cancel_a_delegate, play
from cic.selftest.ground import Ground
from cic.tools.call import Call
from cic.tools.table import TOOLS, call_tool

_PREAMBLE = (
    "The model is scripted: nothing is spent, and the answers are canned.\n"
    "Codex, its sandbox, your Codex config and git are real, in a throwaway repository."
)


def selftest() -> int:
    draw([line((_PREAMBLE, "bold"))])
    # Not in /tmp: a run has its own, where we would not see what escaped the sandbox.
    usual = tempfile.gettempdir()
    place = "/var/tmp" if Path(usual).is_relative_to("/tmp") else usual
    with tempfile.TemporaryDirectory(prefix="cic-selftest-", dir=place) as top:
        ground = Ground(Path(top).resolve())
        os.environ[variable("state_dir")] = str(ground.top / "state")
        # With the user's own login, since a workspace's policy comes with it.
        if status := run_session(_check_status):
            return status
        with ScriptedModel() as model:
            try:
                isolation = Configuration(os.environ).settings.isolation
                ground.build(model, with_user_config=isolation == "inherit")
            except Failure as failure:
                draw([line((f"{failure.error.code}: {failure}", "bold red"))])
                return ERROR
            return run_session(lambda *session: _run(*session, ground=ground, model=model))


async def _check_status(services: Services, configuration: Configuration) -> int:
    status = await call_tool(TOOLS["codex_status"], Call(services, configuration), {})
    if not (status["ok"] and status["sandbox_ok"]):
        draw(envelope_lines(status))
        return ERROR
    draw(
        [
            line(f"codex {status['codex_version']} at {status['codex_path']}"),
            line(f"mode {status['scratch_mode']}: {status['scratch_detail']}"),
            line(f"sockets {'on' if status['sockets'] else 'off'}: {status['sockets_detail']}"),
        ]
    )
    return 0


async def _run(
    services: Services, configuration: Configuration, *, ground: Ground, model: ScriptedModel
) -> int:
    async def call(name: str, **arguments: Any) -> Envelope:
        tool = TOOLS[name]
        arguments |= {"detail": "full"} if tool.spends else {}
        return await call_tool(tool, Call(services, configuration, [ground.repository]), arguments)

    def show(name: str, result: Envelope) -> None:
        # Without the commands that apply it or open its thread: both will be gone.
        result = result | {"patch": None, "meta": result["meta"] | {"session_id": None}}
        draw([line(), line((f"── {name} ──", "bold cyan")), *envelope_lines(result)])

    status = await call("codex_status")
    has_sockets = bool(status.get("sockets"))
    table = {}
    for scene in SCENES:
        result, table[scene.name] = await play(scene, call, ground, model, has_sockets=has_sockets)
        show(scene.name, result)
    result, was_cancelled = await cancel_a_delegate(call)
    show("cancel", result)

    rows = {check: [held[check] for held in table.values()] for check in table["consult"]}
    all_held = was_cancelled and not any(False in cells for cells in rows.values())
    verdict = ("All checks held.", "bold green") if all_held else ("A check FAILED.", "bold red")
    draw(
        [
            line(),
            line((" " * 26 + "".join(f"{name:<10}" for name in table).rstrip(), "bold")),
            *(_row(check, list(cells)) for check, cells in rows.items()),
            _row("cancel keeps the edits", [None, None, was_cancelled]),
            line(),
            line(verdict, " The model was scripted."),
        ]
    )
    return 0 if all_held else NOT_PASSED


def _row(check: str, cells: list[bool | None]) -> Line:
    marks = {True: ("ok", "green"), False: ("FAILED", "bold red"), None: ("-", "dim")}
    return line(f"{check:<26}", *((f"{marks[cell][0]:<10}", marks[cell][1]) for cell in cells))
