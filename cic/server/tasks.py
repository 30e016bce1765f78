"""Jobs as MCP tasks, so that the host waits for them and the model does not."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

import mcp_types as types
import orjson
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from cic.contract.budget import Envelope, mark_preview
from cic.contract.common import Activity
from cic.store.records import iso
from cic.tools.call import Call
from cic.tools.table import TOOLS, call_tool

EXTENSION = "io.modelcontextprotocol/tasks"

Context = ServerRequestContext[Any]
Task = dict[str, Any]

# These polls cost no model turn, so they need no backoff.
_POLL_MS = 1000
_NO_SUCH_TASK = ("job_not_found", "invalid_arguments")


class TaskParams(types.RequestParams):
    task_id: str


def tool_result(envelope: Envelope) -> dict[str, Any]:
    """Wrap an envelope. The text block holds all of it, since an error shows nothing else."""
    return {
        "resultType": "complete",
        "content": [{"type": "text", "text": orjson.dumps(envelope).decode()}],
        "structuredContent": envelope,
        "isError": not envelope["ok"],
    }


def are_offered(context: Context) -> bool:
    capabilities = context.session.client_capabilities
    is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
    return bool(is_modern and capabilities and EXTENSION in (capabilities.extensions or {}))


def created(job: Envelope) -> Task:
    # The host reads the outcome with tasks/get, however soon the job ended.
    return _working(job) | {"resultType": "task"}


def _working(job: Envelope) -> Task:
    return {
        "taskId": job["job_id"],
        "status": "working",
        "createdAt": job["started_at"],
        "lastUpdatedAt": job.get("last_event_at") or job["started_at"],
        "ttlMs": None,  # A job's TTL starts at its end.
        "pollIntervalMs": _POLL_MS,
    }


def _ended(job: Envelope, status: str) -> Task:
    started = datetime.fromisoformat(job["started_at"]).timestamp()
    return _working(job) | {
        "status": status,
        "lastUpdatedAt": iso(started + job["elapsed_ms"] / 1000),
        "ttlMs": job["elapsed_ms"] + job["ttl_seconds"] * 1000,
    }


def _damaged(task_id: str, envelope: Envelope) -> Task:
    """End a damaged job's task, since the host would retry a protocol error in silence."""
    job = {"job_id": task_id, "started_at": iso(time.time())}
    return _working(job) | {"status": "completed", "result": tool_result(envelope)}


def _require_ok(envelope: Envelope) -> None:
    if error := envelope.get("error"):
        # Hosts give up on a task that does not exist, so nothing else may look like one.
        code = types.INVALID_PARAMS if error["code"] in _NO_SUCH_TASK else types.INTERNAL_ERROR
        raise MCPError(code, error["message"])


def register(server: Server[Any], new_call: Callable[[], Call]) -> None:
    async def ask(tool: str, context: Context, params: TaskParams) -> Envelope:
        if not are_offered(context):
            raise MCPError(
                types.MISSING_REQUIRED_CLIENT_CAPABILITY,
                f"The client has not declared {EXTENSION}. Use the codex_job_* tools.",
                {"requiredCapabilities": {"extensions": {EXTENSION: {}}}},
            )
        return await call_tool(TOOLS[tool], new_call(), {"job_id": params.task_id})

    async def get(context: Context, params: TaskParams) -> Task:
        job = await ask("codex_job_status", context, params)
        if not job["ok"] and job["error"]["code"] == "job_damaged":
            return _damaged(params.task_id, job)
        _require_ok(job)
        if job["status"] == "running":
            return _working(job) | {"statusMessage": Activity(**job["activity"]).describe()}
        if job["status"] == "cancelled":
            # A cancelled task has no result, so this is all that can point to a partial patch.
            message = ". ".join(filter(None, (job["headline"], job["detail"])))
            return _ended(job, "cancelled") | {"statusMessage": message}
        envelope = dict(await ask("codex_job_result", context, params))
        # Claude Code HTML-escapes a task's result, which would damage a patch copied from it.
        if set("<>&") & set(envelope.get("diff") or ""):
            mark_preview(envelope, envelope["diff"])
        # An error is a tool's result too, so a job that failed is a task that completed.
        ended = _ended(job, "completed") | {"statusMessage": envelope["headline"]}
        return ended | {"result": tool_result(envelope)}

    async def update(context: Context, params: TaskParams) -> Task:
        """A job never asks for input, and answers to nothing are to be ignored."""
        _require_ok(await ask("codex_job_status", context, params))
        return {}

    async def cancel(context: Context, params: TaskParams) -> Task:
        _require_ok(await ask("codex_job_cancel", context, params))
        return {}

    server.extensions[EXTENSION] = {}
    for method, handler in (("tasks/get", get), ("tasks/update", update), ("tasks/cancel", cancel)):
        server.add_request_handler(method, TaskParams, handler)
