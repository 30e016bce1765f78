"""The enums and the parts that results and errors share."""

import uuid
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

# A digest of the published surface; a test fails, giving the new value, when it is out of date.
FINGERPRINT = "cic/201da26245da"

Scope = Literal["working_tree", "staged", "branch", "commit", "since_base"]
Isolation = Literal["inherit", "ignore-config", "ignore-rules"]
Detail = Literal["summary", "full"]
Untracked = Literal["include", "exclude"]
Verdict = Literal["pass", "unknown", "concerns", "fail"]  # Best to worst.
Confidence = Literal["low", "medium", "high"]
Severity = Literal["critical", "high", "medium", "low", "nit"]
Tier = Literal["consult", "propose", "apply"]
SandboxMode = Literal["read-only", "workspace-write"]
ScratchMode = Literal["mounted", "plain"]
JobState = Literal["running", "done", "failed", "cancelled", "timeout"]
Phase = Literal[
    "preparing",
    "queued",
    "starting",
    "working",
    "waiting",
    "verifying",
    "repairing",
    "confirming",
    "saving",
    "finished",
]
PatchState = Literal[
    "none", "pending", "partly_applied", "applied", "discarded", "replaced", "settled"
]
Location = Literal["in_diff", "in_file", "not_found"]
WindowName = Literal["primary", "secondary"]


class Model(BaseModel):
    # Building validators on first use keeps them out of start-up.
    model_config = ConfigDict(defer_build=True)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these fields changed."""
        return self.model_copy(update=changes)


class Workspace(Model):
    cwd: str
    workspace_source: Literal["param", "roots", "cwd"] | None = None
    workspace_warning: str | None = None


class Usage(Model):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_input_tokens: int = 0
    total_tokens: int = 0

    def plus(self, other: "Usage", sign: int = 1) -> "Usage":
        return Usage(**{name: max(0, own + sign * getattr(other, name)) for name, own in self})


class Window(Model):
    used_percent: float | None = None
    remaining_percent: float | None = None
    window_minutes: int | None = None
    resets_at: int | None = None
    seconds_until_reset: int | None = None
    reset_passed: bool = False


class RateLimit(Model):
    status: Literal["available", "limited", "exhausted", "unknown"] = "unknown"
    source: Literal["current_run", "plugin_cache", "live"] = "plugin_cache"
    as_of: str | None = None
    age_seconds: int | None = None
    is_stale: bool = False
    plan_type: str | None = None
    home_unverified: bool = False
    limiting_window: WindowName | None = None
    primary: Window | None = None
    secondary: Window | None = None
    note: str | None = None


class ContextSummary(Model):
    files_changed: int = 0
    lines_added: int = 0
    lines_removed: int = 0


class Meta(Workspace):
    model_config = ConfigDict(frozen=True)

    tier: Tier = "consult"
    sandbox: SandboxMode = "read-only"
    isolation: Isolation
    scratch_mode: ScratchMode | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    scope: Scope | None = None
    base: str | None = None
    commit: str | None = None
    paths: list[str] | None = None
    timeout_seconds: int
    elapsed_ms: int = 0
    command_exit_code: int | None = None
    commands_run: int | None = None
    session_id: str | None = None
    truncated: bool = False
    truncation_hint: str | None = None
    compat_warnings: list[str] = []
    security_warnings: list[str] = []
    redacted_paths: list[str] = []
    usage: Usage | None = None
    rate_limit: RateLimit | None = None
    context_summary: ContextSummary | None = None
    job_id: str | None = None
    request_id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    fingerprint: str = FINGERPRINT


class Finding(Model):
    severity: Severity
    title: str
    file: str | None = None
    line: int | None = None
    line_end: int | None = None
    evidence: str = ""
    risk: str = ""
    recommendation: str = ""


class Confirmation(Model):
    status: Literal["reproduced", "disputed", "unconfirmed"]
    script: str | None = None
    output_tail: str = ""
    passes_on_base: bool | None = None
    reason: str = ""


class ReviewFinding(Finding):
    id: str = ""
    location: Location
    confirmation: Confirmation | None = None
    excerpt: str | None = None


class Omission(Model):
    path: str
    reason: str


class NotInPatch(Omission):
    saved_at: str | None = None


class Patch(Model):
    path: str
    bytes: int
    sha256: str
    files: list[str]
    partial: bool
    applies_cleanly: bool
    diff_is_exact: bool
    apply_command: str
    state: PatchState = "pending"


class FileChange(Model):
    path: str
    kind: str
    renamed_from: str | None = None
    added: int
    removed: int
    binary: bool


class Verification(Model):
    command: str
    passed: bool = False
    exit_code: int | None = None
    before_exit_code: int | None = None
    repairs: int = 0
    changed_files: list[str] = []
    altered_tests: list[str] = []
    output_tail: str = ""

    @model_validator(mode="after")
    def _judge(self) -> Self:
        """Derive `passed` where it is not given, as in a result that 0.2.0 stored."""
        if "passed" not in self.model_fields_set:
            self.passed = self.exit_code == 0
        return self


class Attempt(Model):
    job_id: str
    headline: str


class Step(Model):
    """One entry of a job's log. A command with no `exit_code` did not run to its end."""

    number: int = 0
    at: str = ""
    kind: Literal["command", "edit", "remark", "correction", "notice"]
    text: str
    exit_code: int | None = None
    output_tail: str | None = None

    def describe(self) -> str:
        if self.kind == "command":
            ending = "no exit status" if self.exit_code is None else f"exit {self.exit_code}"
            return f"{self.text} ({ending})"
        return f"correction: {self.text}" if self.kind == "correction" else self.text


class Activity(Model):
    phase: Phase = "preparing"
    current: str | None = None
    recent: list[str] = []
    files_changed: int = 0

    def describe(self) -> str:
        step = self.current or (self.recent[-1] if self.recent else None)
        return f"{self.phase}: {step}" if step and self.phase != "finished" else self.phase
