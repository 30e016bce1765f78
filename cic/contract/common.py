"""The enums and the parts that results and errors share."""

import uuid
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

# A digest of the published surface; `python -m tests.reference` updates it.
FINGERPRINT = "cic/4ca7cb7b26f5"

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
    """The folder that a call works in."""

    cwd: str  # Its absolute path.
    workspace_source: Literal["param", "roots", "cwd"] | None = None  # What chose it.
    workspace_warning: str | None = None  # Set if it was only a guess.


class Usage(Model):
    """Tokens spent: this run's share of its thread."""

    input_tokens: int = 0  # Sent to the model, cached ones included.
    output_tokens: int = 0  # Written by the model.
    cached_input_tokens: int = 0  # The part of the input that was cached.
    total_tokens: int = 0  # Input plus output.

    def plus(self, other: Usage, sign: int = 1) -> Usage:
        return Usage(**{name: max(0, own + sign * getattr(other, name)) for name, own in self})


class Window(Model):
    """One period of the account's quota."""

    used_percent: float | None = None  # How much was used at the reading.
    remaining_percent: float | None = None  # How much was left.
    window_minutes: int | None = None  # The period's length.
    resets_at: int | None = None  # When it ends, in Unix seconds.
    seconds_until_reset: int | None = None  # The same, from now.
    reset_passed: bool = False  # It has reset since the reading.


class RateLimit(Model):
    """A reading of the quota. It is advice, and never blocks a run."""

    # See [quota](jobs.md#quota).
    status: Literal["available", "limited", "exhausted", "unknown"] = "unknown"
    # Where the reading came from.
    source: Literal["current_run", "plugin_cache", "live"] = "plugin_cache"
    as_of: str | None = None  # When it was taken.
    age_seconds: int | None = None  # How long ago that was.
    is_stale: bool = False  # It is too old to trust.
    plan_type: str | None = None  # The account's plan.
    home_unverified: bool = False  # It may be another login's.
    limiting_window: WindowName | None = None  # The window that decides `status`.
    primary: Window | None = None  # The first window that Codex reports.
    secondary: Window | None = None  # The second.
    note: str | None = None  # Why there is no usable reading.


class ContextSummary(Model):
    """The size of a reviewed change or a patch."""

    files_changed: int = 0  # Files in it.
    lines_added: int = 0  # Lines added.
    lines_removed: int = 0  # Lines removed.


class Meta(Workspace):
    """How a call was run."""

    model_config = ConfigDict(frozen=True)

    tier: Tier = "consult"  # `consult` reads, `propose` makes a patch, `apply` writes it.
    sandbox: SandboxMode = "read-only"  # Whether commands could edit the copy's source.
    isolation: Isolation  # Whether Codex's user config was loaded.
    scratch_mode: ScratchMode | None = None  # See [the two modes](sandbox.md#two-modes).
    model: str | None = None  # The model that ran.
    reasoning_effort: str | None = None  # The effort that it was sent, whoever chose it.
    scope: Scope | None = None  # What a review covered.
    base: str | None = None  # A review's base, also where cic found it.
    commit: str | None = None  # The commit that was reviewed.
    paths: list[str] | None = None  # The paths that a review was limited to.
    timeout_seconds: int  # The deadline.
    elapsed_ms: int = 0  # The time taken.
    command_exit_code: int | None = None  # The exit status of codex.
    commands_run: int | None = None  # Codex's commands, without `verify`.
    session_id: str | None = None  # The id of Codex's thread.
    truncated: bool = False  # Something was cut to fit.
    truncation_hint: str | None = None  # Where to find all of it.
    compat_warnings: list[str] = []  # What cic or Codex had to do otherwise than asked.
    security_warnings: list[str] = []  # Each way in which the sandbox was wider than usual.
    redacted_paths: list[str] = []  # Files that were withheld or masked.
    usage: Usage | None = None  # Tokens spent.
    rate_limit: RateLimit | None = None  # The quota after the run.
    context_summary: ContextSummary | None = None  # The size of the change.
    job_id: str | None = None  # The job, for `follow_up` and the job tools.
    request_id: str = Field(default_factory=lambda: uuid.uuid4().hex)  # A random id for this call.
    fingerprint: str = FINGERPRINT  # Changes whenever a tool, argument, field or error code does.


class Finding(Model):
    """A defect, in Codex's words."""

    severity: Severity  # See [severities](review.md#what-codex-is-given).
    title: str  # The defect in one line.
    file: str | None = None  # Where it is.
    line: int | None = None  # Its first line.
    line_end: int | None = None  # Its last line.
    evidence: str = ""  # What shows it.
    risk: str = ""  # What it would cost.
    recommendation: str = ""  # How to fix it.


class Confirmation(Model):
    """What came of checking a finding."""

    # Only cic's own run of `script` gives `reproduced`.
    status: Literal["reproduced", "disputed", "unconfirmed"]
    script: str | None = None  # A bash script that fails because of the defect.
    output_tail: str = ""  # The end of its output on the reviewed code.
    passes_on_base: bool | None = None  # Whether it passes without the change.
    reason: str = ""  # Why the finding has this status.


class ReviewFinding(Finding):
    """A finding in a review."""

    id: str = ""  # `F1`, `F2` and so on. It lasts through follow-ups.
    location: Location  # Whether its file and line exist: see [locations](review.md#locations).
    confirmation: Confirmation | None = None  # Set with `confirm`.
    excerpt: str | None = None  # The code that it names. Only at full detail.


class Omission(Model):
    """A path that was left out."""

    path: str  # From the repository's root.
    reason: str  # Why, as a keyword.


class NotInPatch(Omission):
    """Something that Codex left and that a patch cannot carry."""

    saved_at: str | None = None  # Where its copy is kept.


class Patch(Model):
    """A delegate's exact patch."""

    path: str  # A private file that is never redacted or cut.
    bytes: int  # Its size.
    sha256: str  # Its digest.
    files: list[str]  # The files that it changes.
    partial: bool  # The run was cut short.
    applies_cleanly: bool  # It applies to your files as they are now.
    diff_is_exact: bool  # The preview is the same as the file.
    apply_command: str  # A shell command that applies it.
    state: PatchState = "pending"  # What has become of it.


class FileChange(Model):
    """One file of a patch."""

    path: str  # Its name after the patch.
    kind: str  # The kind of change, such as `added`.
    renamed_from: str | None = None  # Its name before.
    added: int  # Lines added.
    removed: int  # Lines removed.
    binary: bool  # It has no lines to count.


class Verification(Model):
    """How `verify` went."""

    command: str  # What was run.
    passed: bool = False  # It exited 0, and changed no existing source file.
    exit_code: int | None = None  # Null if it did not finish.
    before_exit_code: int | None = None  # After a failure: how it ends without the patch.
    repairs: int = 0  # The repair turns used.
    changed_files: list[str] = []  # Files that the command itself changed.
    altered_tests: list[str] = []  # Existing tests that the patch changes or skips.
    output_tail: str = ""  # The end of its output.

    @model_validator(mode="after")
    def _judge(self) -> Self:
        """Derive `passed` where it is not given, as in a result that 0.2.0 stored."""
        if "passed" not in self.model_fields_set:
            self.passed = self.exit_code == 0
        return self


class Attempt(Model):
    """One of a delegate's rival runs."""

    job_id: str  # Its own job.
    headline: str  # How it ended.


class Step(Model):
    """One entry of a job's log. A command with no `exit_code` did not run to its end."""

    number: int = 0  # Its place in the log, from 1.
    at: str = ""  # When it happened.
    # See [the log](jobs.md#the-log).
    kind: Literal["command", "edit", "remark", "correction", "notice"]
    text: str  # The command, the files or the words.
    exit_code: int | None = None  # A command's exit status.
    output_tail: str | None = None  # The end of its output.

    def describe(self) -> str:
        if self.kind == "command":
            ending = "no exit status" if self.exit_code is None else f"exit {self.exit_code}"
            return f"{self.text} ({ending})"
        return f"correction: {self.text}" if self.kind == "correction" else self.text


class Activity(Model):
    """What a job is doing."""

    phase: Phase = "preparing"  # The stage that it is in.
    current: str | None = None  # The running command, or what the job waits for.
    recent: list[str] = []  # The last five steps.
    files_changed: int = 0  # While a delegate runs, an estimate.

    def describe(self) -> str:
        step = self.current or (self.recent[-1] if self.recent else None)
        return f"{self.phase}: {step}" if step and self.phase != "finished" else self.phase
