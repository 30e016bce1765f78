"""Calling one tool from the command line."""

import contextlib
import sys
from collections.abc import Awaitable, Callable, Mapping
from types import MappingProxyType
from typing import Any

import orjson

from cic.actors.dispatch import GetJob
from cic.actors.services import Services
from cic.cli.activity import ActivityLine
from cic.cli.front import INTERRUPTED, Front
from cic.cli.review_status import objection
from cic.cli.session import run_session
from cic.config import Configuration
from cic.contract.budget import Envelope
from cic.contract.errors import ErrorResult, Failure
from cic.contract.requests import MAX_WAIT_SECONDS
from cic.tools.call import Call, Tool
from cic.tools.table import APPLY, DIFF, TOOLS, call_tool

NOT_PASSED, ERROR = 1, 2
_STEP_POLL_SECONDS = 0.2


class _Invocation:
    def __init__(self, services: Services, configuration: Configuration) -> None:
        self._services, self._configuration = services, configuration
        self.last = Call(services, configuration)
        self._waiting_for: str | None = None

    @property
    def job_id(self) -> str | None:
        return self._waiting_for or self.last.meta.job_id

    async def call(
        self,
        tool: Tool,
        progress: Callable[[str], Awaitable[None]] | None = None,
        /,
        **arguments: Any,
    ) -> Envelope:
        self.last = Call(self._services, self._configuration, progress=progress)
        return await call_tool(tool, self.last, arguments, "full")

    async def run(self, tool: Tool, arguments: dict[str, Any], line: ActivityLine) -> Envelope:
        """Call the tool, and keep waiting for a job that outlasts the call."""
        envelope = await self.call(tool, line.progress, **arguments)
        if self.last.started and not tool.background:
            return await self.result(self.last.started.job_id, line)
        return envelope

    async def result(self, job_id: str, line: ActivityLine) -> Envelope:
        self._waiting_for = job_id
        wanted = {"job_id": job_id, "detail": "full", "wait_seconds": MAX_WAIT_SECONDS}
        while True:
            envelope = await self.call(TOOLS["codex_job_result"], line.progress, **wanted)
            if envelope.get("error", {}).get("code") != "job_running":
                return envelope

    async def stream_steps(self, job_id: str, line: ActivityLine) -> None:
        """Print a job's steps as they come, until it ends."""
        from cic.cli.render import draw
        from cic.cli.render_log import step_lines

        offset, is_running = 0, True
        # A closed pipe leaves the exit status alone. Asking for the result reports the rest.
        with contextlib.suppress(Failure, OSError):
            while is_running:
                view = await self._services.jobs.ask(GetJob(job_id, _STEP_POLL_SECONDS))
                is_running = view.is_running
                steps = list(self._services.store.folder(view.record.job_id).read_steps(offset))
                if steps:
                    offset = steps[-1][1]
                    with line.hidden():
                        draw(step_lines(step.model_dump() for step, _ in steps))
                line.show(view.record.activity.describe())

    async def default_job(self, tool: Tool) -> Envelope:
        """Choose the job that a command means when it names none."""
        listed = await self.call(TOOLS["codex_job_list"], limit=sys.maxsize)
        if not listed["ok"]:
            return listed
        jobs = [job for job in listed["jobs"] if not job["attempt_of"]]
        problem = "There is no job here."
        jobs.sort(key=lambda job: job["started_at"], reverse=True)
        # Acting on the wrong job would cost something, so there must be only one to choose.
        is_action = tool.spends or tool.name == "codex_job_cancel"
        if tool is DIFF:
            jobs = [job for job in jobs if job["kind"] == "codex_delegate"]
            problem = "There is no delegate here."
        elif is_action:
            jobs = [job for job in jobs if job["status"] == "running"]
            names = ", ".join(f"{job['job_id'][:8]} ({job['title'][:30]})" for job in jobs[:10])
            several = f"{len(jobs)} jobs are running here; name one: {names}."
            problem = several if jobs else "No job is running here."
        if jobs and (len(jobs) == 1 or not is_action):
            return {"ok": True, "job_id": jobs[0]["job_id"]}
        error = Failure("job_not_found", problem).error
        return ErrorResult(error=error, meta=self.last.meta).envelope()


def invoke(
    name: str,
    front: Front | None,
    *,
    as_json: bool,
    watch: bool = False,
    stat: bool = False,
    fail_on: str | None = None,
    form: str | None = None,
    typed_as: Mapping[str, str] = MappingProxyType({}),
    **arguments: Any,
) -> int:
    """`typed_as` names the arguments that the user did not give by their option."""
    tool = (TOOLS | {DIFF.name: DIFF, APPLY.name: APPLY})[name]
    is_run = "follow_up" in tool.request.model_fields
    # A background job's default stays "summary", for Claude's sake if it fetches the result.
    if "detail" in tool.request.model_fields and not tool.background:
        arguments["detail"] = "full"
    invocations: list[_Invocation] = []

    async def answer(invocation: _Invocation) -> Envelope:
        if "job_id" in arguments and arguments["job_id"] is None:
            if not (chosen := await invocation.default_job(tool))["ok"]:
                return chosen
            arguments["job_id"] = chosen["job_id"]
        with ActivityLine(is_wanted=watch or (is_run and not front)) as line:
            if not watch:
                return await invocation.run(tool, arguments, line)
            if not as_json and form in (None, "text"):
                await invocation.stream_steps(arguments["job_id"].strip().lower(), line)
            return await invocation.result(arguments["job_id"], line)

    async def command(services: Services, configuration: Configuration) -> int:
        invocations.append(_Invocation(services, configuration))
        envelope = await answer(invocations[0])
        if not (envelope["ok"] or as_json):
            first, space, rest = envelope["error"]["message"].partition(" ")
            envelope["error"]["message"] = typed_as.get(first, first) + space + rest
        with contextlib.suppress(BrokenPipeError):
            shown = envelope | {"diff": None} if stat and envelope["ok"] else envelope
            _print(tool, shown, as_json, form)
        return exit_status(envelope, fail_on)

    status = run_session(command, front)
    if status == INTERRUPTED and is_run and invocations and (job_id := invocations[0].job_id):
        with contextlib.suppress(OSError):  # The terminal may be gone.
            print(f"Cancelled. `cic result {job_id[:8]}` shows what was kept.", file=sys.stderr)
    return status


def exit_status(envelope: Envelope, fail_on: str | None = None) -> int:
    if not envelope["ok"]:
        return ERROR
    if "verdict" in envelope:
        if (reason := objection(envelope, fail_on)) and fail_on:
            with contextlib.suppress(OSError):
                print(f"Fails --fail-on {fail_on}. {reason}", file=sys.stderr, flush=True)
        return NOT_PASSED if reason else 0
    verification = envelope.get("verification") or {"passed": True}
    return 0 if verification["passed"] and envelope.get("ready", True) else NOT_PASSED


def _print(tool: Tool, envelope: Envelope, as_json: bool, form: str | None) -> None:
    if as_json:
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        sys.stdout.buffer.write(orjson.dumps(envelope, option=options))
        sys.stdout.flush()
    elif form and form != "text":
        from cic.cli.review_formats import write_as

        write_as(form, envelope)
    else:
        from cic.cli.render import show, show_correction

        is_steered = tool.name == "codex_job_steer" and envelope["ok"]
        (show_correction if is_steered else show)(envelope)
