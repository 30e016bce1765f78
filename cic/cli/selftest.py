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
from cic.config import Configuration
from cic.contract.budget import Envelope
from cic.contract.errors import Failure
from cic.selftest.checks import SCENES, cancel_a_delegate, play
from cic.selftest.ground import Ground
from cic.selftest.model import ScriptedModel
from cic.tools.call import Call
from cic.tools.table import TOOLS, call_tool

_PREAMBLE = (
    "The model is scripted: no account is used, nothing is spent, and the answers are canned.\n"
    "Codex, its sandbox, your Codex config and git are real, in a throwaway repository."
)


def selftest() -> int:
    draw([line((_PREAMBLE, "bold"))])
    with tempfile.TemporaryDirectory(prefix="cic-selftest-") as top, ScriptedModel() as model:
        ground, configuration = Ground(Path(top).resolve()), Configuration(os.environ)
        try:
            if configuration.problem:
                raise configuration.problem
            ground.build(model, with_user_config=configuration.settings.isolation == "inherit")
        except Failure as failure:
            draw([line((f"{failure.error.code}: {failure}", "bold red"))])
            return ERROR
        return run_session(lambda *session: _run(*session, ground=ground, model=model))


async def _run(
    services: Services, configuration: Configuration, *, ground: Ground, model: ScriptedModel
) -> int:
    async def call(name: str, **arguments: Any) -> Envelope:
        tool = TOOLS[name]
        arguments |= {"detail": "full"} if tool.spends else {}
        return await call_tool(tool, Call(services, configuration, [ground.repository]), arguments)

    def show(name: str, result: Envelope) -> None:
        draw([line(), line((f"── {name} ──", "bold cyan")), *envelope_lines(result)])

    status = await call("codex_status")
    if not (status["ok"] and status["sandbox_ok"]):
        show("status", status)
        return ERROR
    draw([line(f"codex {status['codex_version']} at {status['codex_path']}")])
    table = {}
    for scene in SCENES:
        result, table[scene.name] = await play(scene, call, ground, model)
        show(scene.name, result)
    result, was_cancelled = await cancel_a_delegate(call)
    show("cancel", result)

    rows = {check: [held[check] for held in table.values()] for check in table["consult"]}
    all_held = was_cancelled and all(map(all, rows.values()))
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
