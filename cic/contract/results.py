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
    ok: Literal[True] = True  # The call succeeded. That says nothing about `verify` or a verdict.

    def envelope(self) -> dict[str, Any]:
        return self.model_dump()


class Stamped(Success):
    fingerprint: str = FINGERPRINT  # As in `meta`.


class RawResponse(Model):
    """Codex's answer, unparsed."""

    text: str | None = None  # Only at full detail.
    session_id: str | None = None  # The id of its thread.
    model: str | None = None  # The model that wrote it.


class Answer(Success):
    """A consult's result, and the common part of the other two."""

    headline: str = ""  # The outcome in one line, from what cic measured.
    tool: str  # The tool that ran it.
    summary: str  # Codex's answer.
    findings: Sequence[Finding] = []  # The defects that it found.
    questions: list[str] = []  # What it would ask.
    assumptions: list[str] = []  # What it took for granted.
    next_steps: list[str] = []  # What it suggests.
    notes: list[str] = []  # cic's own remarks.
    raw_response: RawResponse = RawResponse.model_construct()  # The answer, unparsed.
    meta: Meta  # How it was run.


class Coverage(Model):
    """How much of a change the model was shown."""

    complete: bool  # Every changed source line was in a prompt.
    omitted: list[Omission]  # What was not: see [coverage](review.md#coverage).
    passes_needed: int  # The `max_passes` that would cover the source.


class Review(Answer):
    """A review's result."""

    findings: Sequence[ReviewFinding] = []  # The defects: reproduced ones first, then by severity.
    verdict: Verdict = "unknown"  # See [verdict](review.md#verdict). `unknown` is not a pass.
    confidence: Confidence = "medium"  # Codex's own estimate.
    reviewed: Reviewed | None = None  # What was compared.
    stale: bool = False  # That code has changed since.
    answer_complete: bool = True  # All of Codex's answer could be read.
    earlier_findings: list[EarlierFinding] = []  # In a follow-up, what became of each.
    coverage: Coverage  # What the model was shown.
    untracked_included: list[str] = []  # New files in the change.


class Delegate(Answer):
    """A delegate's result."""

    verification: Verification | None = None  # Set with `verify`.
    attempts: list[Attempt] = []  # Every attempt, best first.
    patch: Patch | None = None  # Null if nothing changed.
    changes: list[FileChange] = []  # Each file's counts. Only at full detail.
    diff: str | None = None  # A preview, which may be cut or redacted.
    untracked_included: list[str] = []  # New files of yours that Codex was given.
    left_out: list[Omission] = []  # Files of yours that it was not given.
    not_in_patch: list[NotInPatch] = []  # What it left that a patch cannot carry.


class Applied(Stamped):
    """What an apply, an undo or a discard did."""

    job_id: str  # The job whose patch it was.
    tier: Literal["apply"] = "apply"  # Always `apply`.
    root: str  # The checkout.
    files: list[str]  # The files concerned.
    already_applied: bool  # There was nothing to do.
    state: PatchState  # What has become of the patch.
    pending: list[str] = []  # Its files that are still unapplied.
    undone: bool = False  # An apply was taken back.
    branch: str | None = None  # The new branch.
    commit: str | None = None  # The commit on it.
    notes: list[str] = []  # Warnings, such as that the patch is partial.


class JobSummary(Model):
    """A row of the job list."""

    headline: str  # The outcome so far, in one line.
    job_id: str  # Its id. A unique prefix works too.
    kind: str  # The tool that started it.
    status: JobState  # See [states](jobs.md#states).
    started_at: str  # When it was accepted.
    elapsed_ms: int  # How long it has run.
    result_available: bool  # It has ended with a result.
    expires_at: str | None  # When it will be deleted, if ever.
    error_code: str | None  # Set if its result is an error.
    title: str  # The start of its request.
    unread: bool  # Nobody has fetched its result.
    attempt_of: str | None  # The parent, if it is an attempt.


class JobStarted(Stamped):
    """What an `_async` tool returns."""

    job_id: str  # The new job.
    kind: str  # The tool that started it.
    status: JobState  # Its state.
    started_at: str  # When it was accepted.
    deadline_seconds: int  # How long it may run.
    poll_after_ms: int  # How long to wait before asking again.
    ttl_seconds: int  # See [eviction](jobs.md#eviction).
    expires_at: str | None  # When it will be deleted, if ever.
    meta: Meta  # How it is run.


class JobStatus(JobSummary, Stamped):
    """One job's state."""

    deadline_seconds: int  # How long it may run.
    poll_after_ms: int  # How long to wait before asking again.
    ttl_seconds: int  # See [eviction](jobs.md#eviction).
    detail: str | None  # Set if a job that was cut short has edits.
    cleanup_warnings: list[str]  # What could not be tidied after it.
    events_seen: int  # Events from Codex so far.
    last_event_at: str | None  # When the newest came.
    event_age_ms: int | None  # How long ago that was.
    activity: Activity  # What it is doing.
    open_command: str | None  # A command that opens a copy of its thread in Codex.
    workspace: Workspace  # Where it works.


class JobLog(Stamped):
    """A page of a job's steps."""

    job_id: str  # The job.
    status: JobState  # Its state.
    steps: list[Step]  # Oldest first.
    next_after: int  # Pass it as `after` for the next page.
    has_more: bool  # There are later steps already.
    current: str | None  # The phase, with the running command.
    files: list[str]  # What a delegate has changed so far.
    open_command: str | None  # A command that opens a copy of its thread in Codex.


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
    """A workspace's jobs."""

    jobs: list[JobSummary]  # Running, then unapplied, then newest.
    total: int  # Their true count.
    workspace: Workspace  # The workspace that was listed.


class Plan(Workspace, Stamped):
    tool: str  # The dry-run tool that answered.
    tier: Tier  # As in `meta`.
    sandbox: SandboxMode  # As in `meta`.
    isolation: Isolation  # As in `meta`.
    prompt_bytes: int  # The size of what would be sent.
    max_input_bytes: int  # The limit on that.
    untracked_included: list[str]  # New files that would be included.


class DryRun(Plan):
    """What a review would send."""

    reviewed: Reviewed  # What would be compared.
    scope: Scope | None  # As in `meta`.
    base: str | None  # As in `meta`.
    commit: str | None  # As in `meta`.
    paths: list[str]  # As in `meta`.
    context_summary: ContextSummary | None  # The size of the change.
    truncated: bool  # Not all of it would fit.
    truncation_hint: str | None  # What to do about that.
    redacted_paths_count: int  # The length of `redacted_paths`.
    redacted_paths: list[str]  # Files that would be withheld or masked.
    security_warnings: list[str]  # Each way in which the sandbox would be wider.
    coverage: Coverage  # What the model would be shown.
    notes: list[str]  # cic's own remarks.


class WorktreePlan(Model):
    """What a delegate's copy would hold."""

    head_commit: str | None  # Your HEAD.
    head_subject: str | None  # Its subject.
    tracked_files: int  # How many files git tracks.
    tracked_bytes: int  # Their size.
    uncommitted_tracked_files: int  # How many have uncommitted changes.
    untracked_files: int  # How many are new.
    dependency_dirs: list[str]  # Folders such as `node_modules` that it would have.
    note: str | None = None  # cic's own remark.


class DelegateDryRun(Plan):
    """What a delegate would be given."""

    verification: Verification | None = None  # How `verify` goes on the unedited copy.
    worktree_plan: WorktreePlan  # The copy's contents.
    left_out: list[Omission]  # Files of yours that it would lack.
    security_warnings: list[str] = []  # Each way in which the sandbox of `verify` was wider.


class Defaults(Model):
    """What a run uses where a call does not say."""

    tier: Tier = "consult"  # As in `meta`.
    sandbox: SandboxMode = "read-only"  # As in `meta`.
    isolation: Isolation  # The setting ISOLATION.
    model: str | None  # The model.
    reasoning_effort: str | None  # The effort.
    timeout_seconds: int  # The setting TIMEOUT_SECONDS.


class ResolvedDefaults(Defaults):
    """The defaults as they take effect."""

    timeout_bounds: list[int]  # The range of a foreground `timeout_seconds`.


class Readiness(Model):
    codex_found: bool  # There is a codex to run.
    codex_path: str | None = None  # Where it is.
    codex_version: str | None = None  # Its version.
    codex_authenticated: bool | None = None  # It is logged in. Null if that cannot be told.
    auth_detail: str | None = None  # How, or why not.
    version_supported: bool | None = None  # cic was tested with this version.
    version_warning: str | None = None  # Set if it was not.
    flags_warning: str | None = None  # Set if a safety pin cannot be applied.
    sandbox_ok: bool | None = None  # A test showed that the sandbox holds.
    scratch_mode: ScratchMode | None = None  # See [the two modes](sandbox.md#two-modes).
    scratch_detail: str | None = None  # Why that mode.
    sockets: bool | None = None  # Commands can use sockets of their own.
    sockets_detail: str | None = None  # Why, or why not.
    ready: bool = False  # A run can start.
    readiness_detail: str = ""  # What stands in the way.


class Status(Readiness, Stamped):
    """Whether Codex is ready."""

    tested_versions: list[str]  # The Codex versions that cic was tested with.
    config_warnings: list[str]  # Unknown or clamped settings. `cic status` checks `.cic.toml` too.
    raw_defaults: Defaults  # The defaults as they were set.
    resolved_defaults: ResolvedDefaults  # The defaults as they take effect.
    rate_limit: RateLimit  # The quota.
    caveat: str  # What a run sends to the provider.


class ModelInfo(Model):
    """A model that Codex lists."""

    slug: str  # The value for `model`.
    display_name: str | None = None  # Its name for people.
    reasoning_efforts: list[str] = []  # The efforts that it takes.


class Models(Stamped):
    """The models that Codex lists."""

    source: Literal["cache", "static", "none"]  # Codex's cache, its built-in list, or neither.
    models: list[ModelInfo] = []  # The list.
    fetched_at: str | None = None  # When Codex fetched it.
    cache_client_version: str | None = None  # The Codex version that did.
    # That the list is only advice.
    advisory: str = "Advisory: any model is passed through, and your account decides what works."
    unavailable_reason: str | None = None  # Why there is no list.


class AsyncLifecycle(Model):
    """How a program follows a background job."""

    native_task_support: bool = True  # It can be an MCP task.
    progress_support: str = "while_waiting"  # When progress is sent.
    lifecycle: str = "mcp_task_or_job_tools"  # The ways to follow it.
    poll_tool: str = "codex_job_status"  # Gives its state.
    result_tool: str = "codex_job_result"  # Gives its result.
    consume_tool: str = "codex_job_consume_result"  # Gives its result and forgets it.
    cancel_tool: str = "codex_job_cancel"  # Stops it.
    list_tool: str = "codex_job_list"  # Lists the jobs.
    status_field: str = "status"  # Holds its state.
    result_ready_field: str = "result_available"  # Says that it has a result.
    poll_after_field: str = "poll_after_ms"  # Says when to ask again.
    activity_support: str = "codex_events"  # Where activity comes from.
    event_count_field: str = "events_seen"  # Counts the events.
    last_event_field: str = "last_event_at"  # Dates the newest.
    event_age_field: str = "event_age_ms"  # Gives its age.


class ToolDetail(Model):
    """One tool."""

    name: str  # Its name.
    cost: Literal["free", "active"]  # `active` spends quota.
    stability: Literal["experimental"] | None  # Set if it may change.
    use_when: str  # Its description.
    required_params: list[str]  # The arguments that it needs.
    key_optional_params: list[str]  # The others.
    returns: str  # Its result's fields.
    error_codes: list[str]  # The errors that it can give.
    async_lifecycle: AsyncLifecycle | None  # Set for an `_async` tool.


class Capabilities(Stamped):
    """What the server offers."""

    name: str  # The server's name.
    version: str  # cic's version.
    transport: str = "stdio"  # How it is reached.
    stability: str = "alpha"  # How settled it is.
    active_tools: list[str]  # Those that spend quota.
    free_tools: list[str]  # The others.
    tool_details: list[ToolDetail]  # Each tool.
    tiers: list[Tier]  # The values of `meta.tier`.
    sandboxes: list[SandboxMode]  # The values of `meta.sandbox`.
    scope: list[str]  # What cic does.
    negative_scope: list[str]  # What it does not do.
    prerequisites: list[str]  # What it needs.
    deprecation_policy: str  # How changes are announced.
    error_envelope_resource: str  # The URI of the schema of errors.
