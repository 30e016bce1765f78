"""`cic gate`: the Claude Code hook that has changes reviewed before Claude stops."""

import contextlib
import sys
import time
from pathlib import Path
from typing import Any

import orjson

from cic.actors.services import Services
from cic.base.digest import short_digest
from cic.base.files import read_or_empty, remove, write_atomically
from cic.base.tasks import in_thread
from cic.cli.review_status import at_least, outstanding
from cic.cli.session import run_session
from cic.config import Configuration
from cic.contract.budget import Envelope
from cic.contract.common import Model
from cic.contract.errors import Failure
from cic.git.repository import Repository, discover
from cic.runs.review.history import PastReview
from cic.runs.review.prompts import findings_for_claude
from cic.store.store import Store
from cic.tools.call import Call
from cic.tools.table import TOOLS, call_tool

MOST_RETURNS = 2
_REVIEW_SECONDS = 600  # Within the hook's own timeout.
_STATE_SECONDS = 7 * 86_400
_REASON_BYTES = 8000


class _Event(Model):
    hook_event_name: str
    session_id: str
    cwd: str
    # Whether Claude is still at work because a hook sent it back.
    stop_hook_active: bool = False


class _State(Model):
    """What the gate remembers of one Claude Code session."""

    # HEAD when the user last wrote.
    head: str | None = None
    # The reviews that have sent Claude back, since it last began on its own.
    returns: list[str] = []  # noqa: RUF012


def gate() -> None:
    """Answer the hook event on stdin. Whatever goes wrong, Claude may stop."""
    try:
        event = _Event.model_validate_json(sys.stdin.buffer.read())
    except ValueError:
        print("cic gate reads a Claude Code hook's event from stdin.", file=sys.stderr)
        return

    async def command(services: Services, configuration: Configuration) -> int:
        try:
            reply = await _Gate(services, configuration, event).answer()
        except (Failure, OSError) as error:
            is_no_project = isinstance(error, Failure) and error.error.code == "not_a_git_repo"
            is_quiet = is_no_project or event.hook_event_name != "Stop"
            reply = {} if is_quiet else _remark(f"nothing was reviewed. {error}")
        if reply:
            print(orjson.dumps(reply).decode(), flush=True)
        return 0

    run_session(command)


def _remark(text: str) -> dict[str, str]:
    return {"systemMessage": f"Codex review gate: {text}"}


class _Gate:
    def __init__(self, services: Services, configuration: Configuration, event: _Event) -> None:
        self._services, self._configuration, self._event = services, configuration, event
        self._file = services.store.cache / f"gate-{short_digest(event.session_id)}.json"
        self._state = _State()
        with contextlib.suppress(ValueError):
            self._state = _State.model_validate_json(read_or_empty(self._file))

    async def answer(self) -> dict[str, str]:
        event, state, store = self._event, self._state, self._services.store
        repository = await discover(Path(event.cwd), self._services.settings.git_timeout_seconds)
        if event.hook_event_name != "Stop":
            state.head = repository.head
            self._save()
            return {}
        if not event.stop_hook_active:
            state.returns = []
            self._save()

        base = await _before_own_commits(repository, state.head)
        target = {"scope": "since_base" if base else "working_tree", "base": base}
        target["workspace_root"] = str(repository.root)
        plan = await self._call("codex_dry_run", **target)
        if not plan["prompt_bytes"] or await in_thread(_was_reviewed, store, plan["reviewed"]):
            return {}
        if len(state.returns) >= MOST_RETURNS:
            return _remark("Claude has been sent back twice. Its last edits are not reviewed.")
        review = await self._call(
            "codex_review_changes",
            **target,
            follow_up=state.returns[-1] if state.returns else None,
            timeout_seconds=_REVIEW_SECONDS,
            detail="full",
        )
        job_id = review["meta"]["job_id"]
        grave = at_least("high", outstanding(review))
        # Only a finding that Codex stands by, and not one that it has failed to answer for.
        ids = {one["id"] for one in grave if one.get("status") != "unanswered"}
        if not ids or not (past := PastReview.load(store.folder(job_id))):
            return _remark(f"{review['headline']}. `/codex:jobs {job_id[:8]}` shows the review.")
        state.returns.append(job_id)
        self._save()  # If this fails, so would the count, and Claude is not sent back.
        findings = [finding for finding in past.outstanding if finding.id in ids]
        return {"decision": "block", "reason": findings_for_claude(findings, _REASON_BYTES)}

    async def _call(self, tool: str, **arguments: Any) -> Envelope:
        call = Call(self._services, self._configuration)
        envelope = await call_tool(TOOLS[tool], call, arguments)
        if not envelope["ok"]:
            raise Failure(envelope["error"]["code"], envelope["error"]["message"])
        return envelope

    def _save(self) -> None:
        self._services.store.prepare()
        write_atomically(self._file, self._state.model_dump_json().encode())
        for file in self._file.parent.glob("gate-*.json"):
            with contextlib.suppress(OSError):
                if time.time() - file.stat().st_mtime > _STATE_SECONDS:
                    remove(file)


async def _before_own_commits(repository: Repository, since: str | None) -> str | None:
    """Find the commit under those just made. What a pull or a checkout brought is not Claude's."""
    if not since or not repository.head or since == repository.head:
        return None
    options = ("--walk-reflogs", "--no-show-signature", "--max-count=200", "--format=%H %gs")
    for entry in (await repository.git.line("log", *options, "HEAD", "--")).splitlines():
        commit, _, action = entry.partition(" ")
        if commit == since or not action.startswith(("commit:", "commit (amend):")):
            return None if commit == repository.head else commit
    return None


def _was_reviewed(store: Store, reviewed: Envelope) -> bool:
    """Say whether the gate or anyone else has had this same change reviewed."""
    trees = reviewed["base"], reviewed["target"]
    return any(
        past.is_whole
        and not past.request.paths
        and (past.reviewed.base, past.reviewed.target) == trees
        for past in filter(None, map(PastReview.load, store.folders()))
    )
