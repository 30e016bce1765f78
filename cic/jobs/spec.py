"""What a job was asked to do, with defaults and inherited arguments filled in."""

import contextlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cic.base.paths import project_root
from cic.codex.rollout import THREAD_ID
from cic.config import BOUNDS, Settings, clamp
from cic.contract.common import Meta
from cic.contract.errors import Failure
from cic.contract.requests import RunRequest
from cic.jobs.baseline import Baseline
from cic.project_file import read_project_file
from cic.store.folder import JobFolder
from cic.store.records import Record
from cic.store.store import Store

_REVISIONS = ("scope", "base", "commit", "patch_of")
_REVIEW_TARGET = (*_REVISIONS, "paths")
_INHERITED = (
    *("model", "reasoning_effort", "isolation", "untracked", "verify", "max_repairs"),
    *(*_REVIEW_TARGET, "max_passes"),
)
_PROMPT = ("question", "task", "extra_context", "images")
_DEFAULTS = {"model", "reasoning_effort", "isolation", "verify", "max_repairs"}


@dataclass(frozen=True)
class JobSpec:
    request: RunRequest
    # What is known before the job runs: its id, workspace, model, deadline and thread.
    meta: Meta
    background: bool
    # Stored with the job. It also passes on arguments that only another run kind takes.
    arguments: dict[str, Any]
    follows: Record | None = None
    # The client's folders, which commands may read.
    roots: Sequence[Path] = ()


def resolve(
    request: RunRequest,
    meta: Meta,
    settings: Settings,
    store: Store,
    *,
    background: bool,
    follows: Record | None,
    roots: Sequence[Path],
) -> JobSpec:
    """Settle each argument: the caller's beats the followed job's, a setting, then .cic.toml."""
    thread = follows.meta.session_id if follows else None
    if follows and not THREAD_ID.fullmatch(thread or ""):
        raise Failure("follow_up_unavailable", "That job never started a Codex thread.")
    if follows and follows.edits_stranded:
        message = "That job's edits are not stored yet, so a follow-up would lack them."
        raise Failure("worktree_error", f"{message} Its result says why.", field="follow_up")
    given = request.model_dump(exclude_unset=True, exclude_none=True)
    project = read_project_file(project_root(Path(meta.cwd)))
    project = project.replace(verify=project.verify_in(Path(meta.cwd)))
    defaults = project.model_dump(include=_DEFAULTS, exclude_none=True)
    defaults |= settings.model_dump(include=_DEFAULTS, exclude_none=True)
    inherited = _inherited(store.folder(follows.job_id), follows, given) if follows else {}
    arguments = defaults | inherited | given
    kind = type(request)
    request = kind.parse({name: v for name, v in arguments.items() if name in kind.model_fields})
    seconds, warnings = _deadline(request.timeout_seconds, settings, background=background)
    meta = meta.replace(
        job_id=uuid.uuid4().hex,
        session_id=thread,
        model=request.model,
        isolation=request.isolation,
        timeout_seconds=seconds,
        compat_warnings=warnings,
    )
    return JobSpec(request, meta, background, arguments, follows, roots)


def _deadline(asked: int | None, settings: Settings, *, background: bool) -> tuple[int, list[str]]:
    """Return the job's seconds, with a warning if they are not those asked for."""
    shortest, longest = BOUNDS["timeout_seconds"]
    if asked is None:
        return max(settings.job_max_seconds, 0 if background else settings.timeout_seconds), []
    longest = settings.job_max_seconds if background else longest
    seconds = clamp(asked, shortest, longest)
    if seconds == asked:
        return seconds, []
    warning = f"timeout_seconds is outside {shortest}..{longest}, so the deadline is {seconds} s."
    if asked > longest:
        more = "Raise" if background else "Leave it out, and the job runs for up to"
        warning += f" {more} JOB_MAX_SECONDS."
    return seconds, [warning]


def _inherited(folder: JobFolder, record: Record, given: dict[str, Any]) -> dict[str, Any]:
    stored = folder.read_spec() or _arguments_in_result(folder, record)
    names = set(_INHERITED)
    if given.keys() & _REVISIONS:  # Half of another target would review the wrong code.
        names -= set(_REVIEW_TARGET)
    if not (record.prompt_sent or given.keys() & _PROMPT):
        names |= set(_PROMPT)
    if stored.get("patch_of") and record.meta.tier == "propose":  # It has revised that patch.
        stored["patch_of"] = record.patch_job_id
    # The record names the model that ran, also where Codex's config chose it.
    stored["model"] = record.meta.model
    return {name: value for name, value in stored.items() if name in names and value is not None}


def _arguments_in_result(folder: JobFolder, record: Record) -> dict[str, Any]:
    """Recover the request of a job that was stored without its spec."""
    arguments = record.meta.model_dump(include={"isolation", *_REVIEW_TARGET})
    if record.meta.scope != "branch":
        del arguments["base"]
    with contextlib.suppress(Failure):
        if verification := folder.read_result().verification:
            arguments["verify"] = verification.command
    return arguments


def last_edits(store: Store, record: Record) -> JobFolder | None:
    """Find the newest job, in the chain that ends at `record`, that got as far as editing."""
    # After a review of a patch, the findings are about that patch's edits.
    is_review = record.kind == "codex_review_changes"
    reviewed = (
        (store.folder(record.job_id).read_spec() or {}).get("patch_of") if is_review else None
    )
    for job_id in filter(None, (record.job_id, reviewed, record.edits_from)):
        folder = store.folder(job_id)
        if (baseline := Baseline.load(folder)) and baseline.result:
            return folder
    return None


def refuse_if_superseded(store: Store, followed: Record) -> None:
    """Refuse a job whose thread remembers later edits, since its files would lack them."""
    same_thread = (r for r in store.records() if r.meta.session_id == followed.meta.session_id)
    later = [r for r in same_thread if r.prompt_sent and r.started_at > followed.started_at]
    if any(record.meta.tier == "propose" for record in later):
        newest = max(later, key=lambda record: record.started_at).job_id
        message = f'A later delegate has continued that thread. Pass follow_up="{newest}".'
        arguments = {"follow_up": newest}
        raise Failure("invalid_arguments", message, field="follow_up", arguments=arguments)
