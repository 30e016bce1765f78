"""Error codes, what to do about each, and the envelope that carries them."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from cic.contract.common import (
    Attempt,
    Confidence,
    FileChange,
    Finding,
    Meta,
    Model,
    NotInPatch,
    Omission,
    Patch,
    ReviewFinding,
    Verdict,
    Verification,
)
from cic.contract.results import Coverage, RawResponse
from cic.contract.review import EarlierFinding, Reviewed
from cic.secrets.redact import sanitize


class Remedy(NamedTuple):
    temporary: bool
    next_step: str
    advice: str
    tool: str | None = None


_CORRECT = Remedy(False, "correct_arguments", "Correct the named argument and call again.")
_INSPECT = Remedy(False, "inspect_and_retry", "Remove the cause in the message, then call again.")
_REPORT = Remedy(True, "retry_then_report", "Try once more; report it if it happens again.")
_WAIT = Remedy(True, "retry_after_delay", "Wait retry_after_ms, then call again.")
_RESTART = Remedy(False, "start_new_job", "Start a new job if the work is still wanted.")
_LIST = Remedy(False, "list_jobs", "List the jobs that exist.", "codex_job_list")

REMEDIES: dict[str, Remedy] = {
    "codex_not_found": Remedy(
        False,
        "install_codex",
        "Run `npm install -g @openai/codex`, or set CODEX_IN_CLAUDE_CODEX_BIN to the binary.",
    ),
    "codex_auth_required": Remedy(False, "authenticate", "Run `codex login` in a terminal."),
    "unexpanded_env_placeholder": Remedy(
        False, "update_plugin", "Give the variable a value or remove it, then restart Claude Code."
    ),
    "cli_contract_changed": Remedy(
        False, "update_plugin", "Update cic, or use a Codex version that codex_status lists."
    ),
    "invalid_config": Remedy(
        False, "fix_config", "Correct or unset the named setting, then restart Claude Code."
    ),
    "invalid_codex_config": Remedy(
        False, "fix_config", 'Correct Codex\'s config.toml, or pass isolation="ignore-config".'
    ),
    "sandbox_unavailable": Remedy(
        False,
        "fix_sandbox",
        "On Linux Codex needs user namespaces: allow them for this container or in AppArmor, "
        "or run outside the container. `cic selftest` checks the fix.",
    ),
    "blocked_by_policy": Remedy(
        False, "ask_administrator", "Ask whoever manages your Codex policy to allow cic's setting."
    ),
    "invalid_arguments": _CORRECT,
    "invalid_base": _CORRECT,
    "invalid_commit": _CORRECT,
    "invalid_paths": _CORRECT,
    "invalid_workspace_root": _CORRECT,
    "workspace_outside_roots": Remedy(
        False, "use_workspace_in_roots", "Use one of candidate_roots, or add yours with /add-dir."
    ),
    "input_too_large": Remedy(
        False, "reduce_input", "Send less: name files for Codex to read instead of pasting them."
    ),
    "not_a_git_repo": Remedy(
        False, "init_git_repo", "Point workspace_root at a repository, or run `git init`."
    ),
    "git_unavailable": Remedy(
        False, "install_git", "Install git 2.32 or newer and put it on PATH."
    ),
    "missing_objects": Remedy(
        False,
        "fetch_objects",
        "Fetch them (`git fetch --unshallow`, or `git diff` the range once), then call again.",
    ),
    "worktree_error": _INSPECT,
    "nonzero_exit": _INSPECT,
    "job_failed": _INSPECT,
    "timeout": Remedy(True, "inspect_and_retry", "Raise timeout_seconds, or leave it out."),
    "invalid_json": _REPORT,
    "schema_violation": _REPORT,
    "internal_error": _REPORT,
    "codex_rate_limited": _WAIT,
    "codex_unavailable": _WAIT,
    "too_many_jobs": _WAIT,
    "thread_busy": _WAIT,
    "codex_quota_exceeded": Remedy(
        False, "check_billing", "Check the plan and billing of the account that Codex uses."
    ),
    "store_unavailable": Remedy(
        False,
        "fix_store",
        "Free disk space or mend its permissions, or set CODEX_IN_CLAUDE_STATE_DIR elsewhere.",
    ),
    "job_not_found": _LIST,
    "job_running": Remedy(
        True, "poll_job_status", "Pass wait_seconds to wait for it in one call.", "codex_job_status"
    ),
    "job_cancelled": _RESTART,
    "job_timeout": _RESTART,
    "job_damaged": _RESTART,
    "follow_up_unavailable": _RESTART._replace(advice="Call again without follow_up."),
    "no_patch": _LIST._replace(advice="Name a delegate job that changed something."),
    "apply_conflict": Remedy(
        False, "resolve_conflict", "Delegate with follow_up to redo the work on the current files."
    ),
}

_IN_BRIEF = {
    "job_running": "still running",
    "job_cancelled": "cancelled",
    "job_timeout": "timed out",
    "timeout": "timed out",
}


class Repair(Model):
    """What to do about an error."""

    next_step: str  # A keyword for programs.
    tool: str | None = None  # The tool to call next.
    arguments: dict[str, Any] | None = None  # Arguments that work as they are.
    alternative: str | None = None  # The advice in words.


class Problem(Model):
    """What is wrong with one argument."""

    field: str  # Its name.
    reason: str  # The fault. It never quotes the value.
    allowed_values: list[str] | None = None  # What would be accepted.


class Error(Model):
    """What went wrong."""

    code: str  # See [errors](reference.md#errors).
    message: str  # The cause in words.
    temporary: bool  # The same call may work later.
    retry_after_ms: int | None  # How long to wait first.
    repair: Repair  # What to do.
    details: Problem | None = None  # The first argument at fault.
    invalid_arguments: list[Problem] | None = None  # Each argument at fault.
    limit_bytes: int | None = None  # The limit that was passed.
    actual_bytes: int | None = None  # The size that passed it.
    candidate_roots: list[str] | None = None  # The client's roots.
    conflicts: list[str] | None = None  # The files that do not merge.

    def in_brief(self) -> str:
        return _IN_BRIEF.get(self.code, f"error ({self.code})")


class ErrorResult(Model):
    """A failure, with whatever work was done before it."""

    ok: Literal[False] = False  # The call failed.
    headline: str = ""
    error: Error  # What went wrong.
    tool: str | None = None
    attempts: list[Attempt] | None = None
    patch: Patch | None = None
    changes: list[FileChange] | None = None
    diff: str | None = None
    not_in_patch: list[NotInPatch] | None = None
    verification: Verification | None = None
    summary: str | None = None
    findings: Sequence[ReviewFinding | Finding] | None = None
    questions: list[str] | None = None
    assumptions: list[str] | None = None
    next_steps: list[str] | None = None
    verdict: Verdict | None = None
    confidence: Confidence | None = None
    reviewed: Reviewed | None = None
    stale: bool | None = None
    answer_complete: bool | None = None
    earlier_findings: list[EarlierFinding] | None = None
    coverage: Coverage | None = None
    untracked_included: list[str] | None = None
    left_out: list[Omission] | None = None
    raw_response: RawResponse | None = None
    notes: list[str] | None = None
    meta: Meta

    def envelope(self) -> dict[str, Any]:
        envelope = self.model_dump(exclude_none=True)
        envelope["headline"] = self.headline or self.error.in_brief()
        envelope["error"].setdefault("retry_after_ms", None)
        return envelope


class Failure(Exception):
    """An expected error. Its message is sanitized here, so no raiser has to."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        field: str | None = None,
        retry_after_ms: int | None = None,
        arguments: dict[str, Any] | None = None,
        **more: Any,
    ) -> None:
        message = sanitize(message, 1500)
        super().__init__(message)
        remedy = REMEDIES[code]
        if field:
            more["details"] = Problem(field=field, reason=message)
            if code == "invalid_arguments":
                more["invalid_arguments"] = [more["details"]]
        self.error = Error(
            code=code,
            message=message,
            temporary=remedy.temporary,
            retry_after_ms=retry_after_ms,
            repair=Repair(
                next_step=remedy.next_step,
                tool=remedy.tool,
                arguments=arguments,
                alternative=remedy.advice,
            ),
            **more,
        )

    def adding(self, sentence: str) -> Failure:
        """Return this failure with one more sentence in its message."""
        longer = Failure(self.error.code, f"{self.error.message} {sentence}")
        longer.error = self.error.replace(message=longer.error.message)
        return longer


def reason_of(rejection: Mapping[str, Any]) -> str:
    """Say why pydantic rejected a value, without the value."""
    is_garbled = rejection["type"] == "string_unicode"
    return "must be UTF-8" if is_garbled else rejection["msg"].removeprefix("Value error, ")


def store_failure(error: OSError) -> Failure:
    where = f": {error.filename}" if error.filename else ""
    return Failure("store_unavailable", f"cic cannot use its files ({error.strerror}{where}).")
