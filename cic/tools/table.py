"""The tool table, and the one way a tool is called, from MCP or the command line."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import trio

from cic.base.tasks import in_thread
from cic.config import Settings
from cic.contract import requests, results
from cic.contract.budget import Envelope, fit
from cic.contract.common import Detail
from cic.contract.errors import ErrorResult, Failure
from cic.runs.consult import Consult
from cic.runs.delegate.run import Delegate
from cic.runs.kind import RunKind
from cic.runs.review.run import Review
from cic.tools import info, jobs, log, patches, runs
from cic.tools.call import Call, Tool
from cic.tools.capabilities import capabilities
from cic.tools.job_list import job_list

logger = logging.getLogger(__name__)

_WAIT = "TIMEOUT_SECONDS"
_WORKSPACE = (
    "invalid_workspace_root",
    "workspace_outside_roots",
    "store_unavailable",
    "worktree_error",
)
_GIT = ("not_a_git_repo", "git_unavailable", "missing_objects")
_REVISIONS = ("invalid_base", "invalid_commit", "invalid_paths", "no_patch")
_JOB = ("job_not_found", "job_damaged")
_ENDING = ("job_running", "job_cancelled", "job_timeout", "job_failed")
_SANDBOX = (
    *("codex_not_found", "invalid_codex_config", "cli_contract_changed"),
    *("sandbox_unavailable", "blocked_by_policy"),
)
_RUN = (
    *("codex_not_found", "codex_auth_required", "invalid_codex_config", "cli_contract_changed"),
    *("sandbox_unavailable", "codex_rate_limited", "codex_quota_exceeded", "codex_unavailable"),
    *("nonzero_exit", "timeout", "invalid_json", "schema_violation", "input_too_large"),
    "blocked_by_policy",
    *("too_many_jobs", "thread_busy", "follow_up_unavailable", *_WORKSPACE, *_JOB, *_ENDING),
)


def _both_forms(
    kind: type[RunKind[Any]],
    request: type[requests.RunRequest],
    result: type[results.Success],
    description: str,
    errors: tuple[str, ...] = (),
) -> Iterator[Tool]:
    waiting = Tool(
        kind.tool,
        f"{description} Spends quota. After {_WAIT} it runs on as a job.",
        request,
        result,
        partial(runs.run_and_wait, kind),
        (*_RUN, *errors),
        read_only=kind.sandbox == "read-only",
        idempotent=False,
        spends=True,
    )
    yield waiting
    yield replace(
        waiting,
        name=f"{kind.tool}_async",
        description=f"{description} Spends quota. In the background: unless the result is "
        "delivered, wait with codex_job_result.",
        result=results.JobStarted,
        handler=partial(runs.run_in_background, kind),
        background=True,
    )


async def _capabilities(call: Call, _: requests.Request) -> results.Capabilities:
    return capabilities(offered(call.services.settings))


_TABLE = (
    *_both_forms(
        Consult,
        requests.ConsultRequest,
        results.Answer,
        "Ask Codex for a read-only second opinion. It reads the workspace, not this conversation.",
    ),
    *_both_forms(
        Review,
        requests.ReviewRequest,
        results.Review,
        "Have Codex review git changes: by default all uncommitted work.",
        (*_GIT, *_REVISIONS),
    ),
    *_both_forms(
        Delegate,
        requests.DelegateRequest,
        results.Delegate,
        "Have Codex do a task in a scratch copy. Returns a patch, which `patch.apply_command` "
        "applies; `diff` is a preview.",
        _GIT,
    ),
    Tool(
        "codex_dry_run",
        "Free. What a review would send and leave out, and how many passes would cover it.",
        requests.ReviewTarget,
        results.DryRun,
        runs.dry_run,
        (*_WORKSPACE, *_GIT, *_REVISIONS, *_JOB, "job_running", "input_too_large"),
    ),
    Tool(
        "codex_delegate_dry_run",
        "Free. What a delegate's scratch copy would hold and leave out.",
        requests.DelegatePlan,
        results.DelegateDryRun,
        runs.plan_delegate,
        (*_WORKSPACE, *_GIT, "input_too_large", *_SANDBOX),
    ),
    Tool(
        "codex_status",
        "Free. Whether Codex is installed, logged in and sandboxed, and the quota left.",
        requests.StatusRequest,
        results.Status,
        info.status,
        ("store_unavailable",),
    ),
    Tool(
        "codex_capabilities",
        "Free. Each tool's arguments, result fields and error codes.",
        requests.Request,
        results.Capabilities,
        _capabilities,
    ),
    Tool(
        "codex_models",
        "Free. The models and reasoning efforts that Codex lists.",
        requests.Request,
        results.Models,
        info.models,
    ),
    Tool(
        "codex_job_status",
        "A job's state and what Codex is doing. Prefer wait_seconds to polling.",
        requests.JobStatusRequest,
        results.JobStatus,
        jobs.job_status,
        _JOB,
    ),
    Tool(
        "codex_job_result",
        "A job's result; with wait_seconds, as soon as it ends. A cancelled or failed delegate "
        "still has its patch.",
        requests.JobResultRequest,
        results.Answer,
        jobs.job_result,
        _RUN,
    ),
    Tool(
        "codex_job_consume_result",
        "As codex_job_result, then forgets the job. An unapplied patch file is kept.",
        requests.ConsumeRequest,
        results.Answer,
        jobs.job_consume_result,
        _RUN,
        read_only=False,
        idempotent=False,
    ),
    Tool(
        "codex_job_log",
        "Free. A job's steps, and the files it has changed so far.",
        requests.LogRequest,
        results.JobLog,
        log.job_log,
        _JOB,
    ),
    Tool(
        "codex_job_steer",
        "Give a running job a correction; it keeps its work. Spends quota.",
        requests.SteerRequest,
        results.JobStatus,
        jobs.job_steer,
        (*_JOB, "input_too_large", "store_unavailable"),
        read_only=False,
        idempotent=False,
        spends=True,
    ),
    Tool(
        "codex_job_cancel",
        "Stop a job. Edits made so far are kept as a partial patch.",
        requests.JobRequest,
        results.JobStatus,
        jobs.job_cancel,
        (*_JOB, "store_unavailable"),
        read_only=False,
    ),
    Tool(
        "codex_job_list",
        "This workspace's jobs: running, then unapplied, then newest.",
        requests.JobListRequest,
        results.JobList,
        job_list,
        _WORKSPACE,
    ),
    Tool(
        "codex_apply",
        "Put a job's patch into the working tree, all or nothing, unstaged, keeping later "
        "edits. Only when the user asks.",
        requests.ApplyRequest,
        results.Applied,
        patches.apply,
        (*_WORKSPACE, *_GIT, *_JOB, "job_running", "no_patch", "apply_conflict", "invalid_paths"),
        read_only=False,
        destructive=True,
    ),
)
TOOLS = {tool.name: tool for tool in _TABLE}
# Only the command line offers these.
DIFF = Tool("cic diff", "", requests.JobRequest, results.JobDiff, log.job_diff)
APPLY = Tool("cic apply", "", requests.ApplyWords, results.Applied, patches.apply_words)


def _as_configured(tool: Tool, settings: Settings) -> Tool:
    """Name the wait, and withdraw `read_only` where a setting makes it untrue.

    Hosts approve such calls unasked. Codex's MCP servers run outside the sandbox, and a dry run's
    `verify` has ALLOW_HOSTS.
    """
    tool = replace(
        tool, description=tool.description.replace(_WAIT, f"{settings.timeout_seconds} s")
    )
    has_servers = settings.mcp_servers and tool.read_only and tool.spends
    has_hosts = settings.allow_hosts and tool.request is requests.DelegatePlan
    if has_servers or has_hosts:
        return replace(tool, read_only=False, idempotent=False, reaches_out=True)
    return tool


def offered(settings: Settings) -> list[Tool]:
    tools = (tool for tool in _TABLE if settings.allow_apply or not tool.destructive)
    return [_as_configured(tool, settings) for tool in tools]


def _shaped(result: results.Success, detail: Detail) -> Envelope:
    return fit(result.envelope(), detail, "The `cic` command prints all of it.").envelope


async def call_tool(
    tool: Tool, call: Call, arguments: dict[str, Any], detail: Detail = "summary"
) -> Envelope:
    """Call a tool and return its envelope, never raising. `detail` is for tools without one."""
    started, call.detail = trio.current_time(), detail
    try:
        if call.configuration.problem:
            raise call.configuration.problem.with_traceback(None)
        result = await tool.handler(call, tool.request.parse(arguments))
        if isinstance(result, dict):  # A job's result, fitted where it was fetched.
            return result
        # Only a workspace has long lists; a status must not pay for a thread.
        return (
            await in_thread(_shaped, result, detail)
            if tool.uses_roots and not tool.background
            else _shaped(result, detail)
        )
    except Failure as expected:
        failure = expected
    except OSError as error:
        failure = call.services.store.failure_for(error)
    except Exception as error:
        logger.exception("%s crashed", tool.name)
        failure = Failure("internal_error", f"{tool.name} crashed ({type(error).__name__}).")
    meta = call.meta.replace(elapsed_ms=int((trio.current_time() - started) * 1000))
    return fit(ErrorResult(error=failure.error, meta=meta).envelope(), detail, "").envelope
