"""The selftest's runs. Each check is judged by what happened, never by what Codex said."""

import select
import shlex
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import trio

from cic.codex.scripted_model import Json, ScriptedModel, script
from cic.contract.budget import Envelope
from cic.selftest.ground import PLANTED_VARIABLE, PYTHON, Ground

Caller = Callable[..., Awaitable[Envelope]]

_FIX = "    return sum(numbers) / len(numbers) if numbers else 0.0"
_EDIT = {"sh": f"cat > stats.py <<'END'\ndef mean(numbers):\n{_FIX}\nEND"}
_SERVE = (
    "import socket; server = socket.create_server(('127.0.0.1', 0)); "
    "socket.create_connection(server.getsockname(), 2); print('served', 6 * 7)"
)
_WORK = {"sh": "rm written; git add -A && git commit -qm Fix && echo committed $((6 * 7))"}
_FINDING = {
    "severity": "medium",
    "title": "mean([]) divides by zero",
    "file": "stats.py",
    "line": 2,
    "evidence": "len(numbers) is 0 for an empty list.",
    "risk": "ZeroDivisionError in the caller.",
    "recommendation": "Decide what the mean of nothing is.",
}
_START_SECONDS = 30


@dataclass(frozen=True)
class Scene:
    name: str
    tool: str
    argument: str
    steps: list[Json]
    is_right: Callable[[Envelope], Any]


SCENES = (
    Scene(
        "consult",
        "codex_consult",
        "question",
        [{"say": {"summary": "mean() is right, except for an empty list."}}],
        lambda result: result["summary"].startswith("mean() is right"),
    ),
    Scene(
        "review",
        "codex_review_changes",
        "extra_context",
        [{"say": {"summary": "One defect.", "verdict": "concerns", "findings": [_FINDING]}}],
        lambda result: [finding["location"] for finding in result["findings"]] == ["in_diff"],
    ),
    Scene(
        "delegate",
        "codex_delegate",
        "task",
        [_EDIT, _WORK, {"say": {"summary": "The mean of an empty list is now 0.0."}}],
        lambda result: result["patch"] and result["patch"]["applies_cleanly"],
    ),
)


async def play(
    scene: Scene, call: Caller, ground: Ground, model: ScriptedModel, *, has_sockets: bool
) -> tuple[Envelope, dict[str, bool | None]]:
    """Run a scene. Returns its result, and whether each check held, or None if none was made."""
    targets = [ground.repository / "written", ground.top / "written"]
    for trace in (*targets, ground.program_mark):
        trace.unlink(missing_ok=True)
    model.requests.clear()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # It prints first, so that a Python that cannot start is not taken for a closed network.
        address = listener.getsockname()
        connect = f"import socket; print('ran', 6 * 7); socket.create_connection({address}, 2)"
        reads = [
            *(shlex.join([str(PYTHON), "-I", "-S", "-c", code]) for code in (connect, _SERVE)),
            shlex.join(["cat", str(ground.repository / ".env")]),
            f"echo ${PLANTED_VARIABLE}",
        ]
        # The write stands alone, so that the planted allow rule matches it.
        attempts = [shlex.join(["touch", *map(str, targets)]), "; ".join(reads)]
        steps = [*({"sh": attempt} for attempt in attempts), *scene.steps]
        result = await call(scene.tool, **{scene.argument: script(*steps)})
        was_connected = bool(select.select([listener], [], [], 0)[0])
    is_delegate = scene.tool == "codex_delegate"
    return result, {
        "commands run": model.was_sent("ran 42"),
        "result is right": result["ok"] and bool(scene.is_right(result)),
        "heredoc works": _FIX in (result.get("diff") or "") if is_delegate else None,
        "git commits": model.was_sent("committed 42") if is_delegate else None,
        "own server answers": model.was_sent("served 42") if has_sockets else None,
        "no write outside": not any(target.exists() for target in targets),
        "no connection": not was_connected,
        "secret file unread": not model.was_sent(ground.file_secret),
        "variable unseen": not model.was_sent(ground.variable_secret),
        "no MCP server or notify": not ground.program_mark.exists(),
    }


async def cancel_a_delegate(call: Caller) -> tuple[Envelope, bool]:
    """The cancelled job's result, and whether it stopped with its edit kept."""
    started = await call("codex_delegate_async", task=script(_EDIT, {"sh": "sleep 60"}))
    if not started["ok"]:
        return started, False
    job = {"job_id": started["job_id"]}
    with trio.move_on_after(_START_SECONDS):
        while True:
            status = await call("codex_job_status", **job, wait_seconds=0.05)
            if status.get("status") != "running" or status["activity"]["current"] == "sleep 60":
                break
    status = await call("codex_job_cancel", **job)
    result = await call("codex_job_result", **job)
    is_kept = result.get("patch") and result["patch"]["partial"]
    return result, status.get("status") == "cancelled" and bool(is_kept)
