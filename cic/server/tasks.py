"""Jobs as MCP tasks, so that the host waits for them and the model does not."""

from collections.abc import Callable
from typing import Any

import mcp_types as types
from mcp.server import Server, ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from cic.contract.budget import Envelope, mark_preview
from cic.server.call import Call
from cic.server.tools import TOOLS, call_tool
from cic.server.wire import tool_result

EXTENSION = "io.modelcontextprotocol/tasks"

# These polls cost no model turn, so they need no backoff.
_POLL_MS = 1000
_STATES = {"running": "working", "cancelled": "cancelled"}


class TaskParams(types.RequestParams):
    task_id: str


def are_offered(context: ServerRequestContext[Any]) -> bool:
    capabilities = context.session.client_capabilities
    is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
    return bool(is_modern and capabilities and EXTENSION in (capabilities.extensions or {}))


def _task(job: Envelope) -> dict[str, Any]:
    return {
        "taskId": job["job_id"],
        # An error is a tool's result too, so a job that failed is a task that completed.
        "status": _STATES.get(job["status"], "completed"),
        "createdAt": job["started_at"],
        "lastUpdatedAt": job.get("last_event_at") or job["started_at"],
        "ttlMs": None,
        "pollIntervalMs": _POLL_MS,
    }


def created(job: Envelope) -> dict[str, Any]:
    # The host reads the outcome with tasks/get, however soon the job ended.
    return {"resultType": "task", **_task(job), "status": "working"}


def register(server: Server[Any], new_call: Callable[[], Call]) -> None:
    async def ask(tool: str, params: TaskParams) -> Envelope:
        return await call_tool(TOOLS[tool], new_call(), {"job_id": params.task_id})

    async def job(tool: str, params: TaskParams) -> Envelope:
        envelope = await ask(tool, params)
        if not envelope["ok"]:
            raise MCPError(types.INVALID_PARAMS, envelope["error"]["message"])
        return envelope

    async def get(_: object, params: TaskParams) -> dict[str, Any]:
        task = _task(await job("codex_job_status", params))
        if task["status"] != "completed":
            return task
        envelope = dict(await ask("codex_job_result", params))
        # Claude Code HTML-escapes a task's result, which would damage a patch copied from it.
        if set("<>&") & set(envelope.get("diff") or ""):
            mark_preview(envelope, envelope["diff"])
        return task | {"result": tool_result(envelope)}

    async def cancel(_: object, params: TaskParams) -> dict[str, Any]:
        await job("codex_job_cancel", params)
        return {}

    server.extensions[EXTENSION] = {}
    server.add_request_handler("tasks/get", TaskParams, get)
    server.add_request_handler("tasks/cancel", TaskParams, cancel)
