"""What the tools return when they succeed."""

from collections.abc import Sequence
from typing import Any, Literal

from cic.contract.common import (
    FINGERPRINT,
    Activity,
    Attempt,
    Confidence,
    ContextSummary,
    FileChange,
    Finding,
    Isolation,
    JobState,
    Meta,
    Model,
    NotInPatch,
    Omission,
    Patch,
    PatchState,
    RateLimit,
    ReviewFinding,
    SandboxMode,
    Scope,
    ScratchMode,
    Step,
    Tier,
    Verdict,
    Verification,
    Workspace,
)
from cic.contract.review import EarlierFinding, Reviewed


class Success(Model):
    ok: Literal[True] = True

    def envelope(self) -> dict[str, Any]:
        return self.model_dump()


class Stamped(Success):
    fingerprint: str = FINGERPRINT


class RawResponse(Model):
    text: str | None = None
    session_id: str | None = None
    model: str | None = None


class Answer(Success):
    """A consult's result, and the common part of the other two."""

    headline: str = ""
    tool: str
    summary: str
    findings: Sequence[Finding] = []
    questions: list[str] = []
    assumptions: list[str] = []
    next_steps: list[str] = []
    notes: list[str] = []
    raw_response: RawResponse = RawResponse.model_construct()
    meta: Meta


class Coverage(Model):
    complete: bool
    omitted: list[Omission]
    passes_needed: int


class Review(Answer):
    findings: Sequence[ReviewFinding] = []
    verdict: Verdict = "unknown"
    confidence: Confidence = "medium"
    reviewed: Reviewed | None = None
    stale: bool = False
    answer_complete: bool = True
    earlier_findings: list[EarlierFinding] = []
    coverage: Coverage
    untracked_included: list[str] = []


class Delegate(Answer):
    verification: Verification | None = None
    attempts: list[Attempt] = []
    patch: Patch | None = None
    changes: list[FileChange] = []
    diff: str | None = None
    untracked_included: list[str] = []
    left_out: list[Omission] = []
    not_in_patch: list[NotInPatch] = []


class Applied(Stamped):
    job_id: str
    tier: Literal["apply"] = "apply"
    root: str
    files: list[str]
    already_applied: bool
    state: PatchState
    pending: list[str] = []
    undone: bool = False
    branch: str | None = None
    commit: str | None = None
    notes: list[str] = []


class JobSummary(Model):
    headline: str
    job_id: str
    kind: str
    status: JobState
    started_at: str
    elapsed_ms: int
    result_available: bool
    expires_at: str | None
    error_code: str | None
    title: str
    unread: bool
    attempt_of: str | None


class JobStarted(Stamped):
    job_id: str
    kind: str
    status: JobState
    started_at: str
    deadline_seconds: int
    poll_after_ms: int
    ttl_seconds: int
    expires_at: str | None
    meta: Meta


class JobStatus(JobSummary, Stamped):
    deadline_seconds: int
    poll_after_ms: int
    ttl_seconds: int
    detail: str | None
    cleanup_warnings: list[str]
    events_seen: int
    last_event_at: str | None
    event_age_ms: int | None
    activity: Activity
    open_command: str | None
    workspace: Workspace


class JobLog(Stamped):
    job_id: str
    status: JobState
    steps: list[Step]
    next_after: int
    has_more: bool
    current: str | None
    files: list[str]
    open_command: str | None


class FileStat(Model):
    path: str
    added: int
    removed: int


class JobDiff(Success):
    """What `cic diff` prints."""

    job_id: str
    status: JobState
    stat: list[FileStat]
    diff: str | None


class JobList(Stamped):
    jobs: list[JobSummary]
    total: int
    workspace: Workspace


class Plan(Workspace, Stamped):
    tool: str
    tier: Tier
    sandbox: SandboxMode
    isolation: Isolation
    prompt_bytes: int
    max_input_bytes: int
    untracked_included: list[str]


class DryRun(Plan):
    reviewed: Reviewed
    scope: Scope | None
    base: str | None
    commit: str | None
    paths: list[str]
    context_summary: ContextSummary | None
    truncated: bool
    truncation_hint: str | None
    redacted_paths_count: int
    redacted_paths: list[str]
    security_warnings: list[str]
    coverage: Coverage
    notes: list[str]


class WorktreePlan(Model):
    head_commit: str | None
    head_subject: str | None
    tracked_files: int
    tracked_bytes: int
    uncommitted_tracked_files: int
    untracked_files: int
    dependency_dirs: list[str]
    note: str | None = None


class DelegateDryRun(Plan):
    verification: Verification | None = None
    worktree_plan: WorktreePlan
    left_out: list[Omission]


class Defaults(Model):
    tier: Tier = "consult"
    sandbox: SandboxMode = "read-only"
    isolation: Isolation
    model: str | None
    reasoning_effort: str | None
    timeout_seconds: int


class ResolvedDefaults(Defaults):
    timeout_bounds: list[int]


class Readiness(Model):
    codex_found: bool
    codex_path: str | None = None
    codex_version: str | None = None
    codex_authenticated: bool | None = None
    auth_detail: str | None = None
    version_supported: bool | None = None
    version_warning: str | None = None
    flags_warning: str | None = None
    sandbox_ok: bool | None = None
    scratch_mode: ScratchMode | None = None
    scratch_detail: str | None = None
    sockets: bool | None = None
    sockets_detail: str | None = None
    ready: bool = False
    readiness_detail: str = ""


class Status(Readiness, Stamped):
    tested_versions: list[str]
    config_warnings: list[str]
    raw_defaults: Defaults
    resolved_defaults: ResolvedDefaults
    rate_limit: RateLimit
    caveat: str


class ModelInfo(Model):
    slug: str
    display_name: str | None = None
    reasoning_efforts: list[str] = []


class Models(Stamped):
    source: Literal["cache", "static", "none"]
    models: list[ModelInfo] = []
    fetched_at: str | None = None
    cache_client_version: str | None = None
    advisory: str = "Advisory: any model is passed through, and your account decides what works."
    unavailable_reason: str | None = None


class AsyncLifecycle(Model):
    native_task_support: bool = True
    progress_support: str = "while_waiting"
    lifecycle: str = "mcp_task_or_job_tools"
    poll_tool: str = "codex_job_status"
    result_tool: str = "codex_job_result"
    consume_tool: str = "codex_job_consume_result"
    cancel_tool: str = "codex_job_cancel"
    list_tool: str = "codex_job_list"
    status_field: str = "status"
    result_ready_field: str = "result_available"
    poll_after_field: str = "poll_after_ms"
    activity_support: str = "codex_events"
    event_count_field: str = "events_seen"
    last_event_field: str = "last_event_at"
    event_age_field: str = "event_age_ms"


class ToolDetail(Model):
    name: str
    cost: Literal["free", "active"]
    stability: Literal["experimental"] | None
    use_when: str
    required_params: list[str]
    key_optional_params: list[str]
    returns: str
    error_codes: list[str]
    async_lifecycle: AsyncLifecycle | None


class Capabilities(Stamped):
    name: str
    version: str
    transport: str = "stdio"
    stability: str = "alpha"
    active_tools: list[str]
    free_tools: list[str]
    tool_details: list[ToolDetail]
    tiers: list[Tier]
    sandboxes: list[SandboxMode]
    scope: list[str]
    negative_scope: list[str]
    prerequisites: list[str]
    deprecation_policy: str
    error_envelope_resource: str
