"""From a review's scope to two trees, and what Codex and the caller must be told about them."""

from dataclasses import dataclass, field

from cic.base.tasks import together
from cic.config import Settings
from cic.contract.common import Scope
from cic.contract.requests import ReviewTarget
from cic.git import revisions
from cic.git.overlooked import flagged_edits, staged_paths
from cic.git.repository import Repository
from cic.git.shadow import Shadow
from cic.git.snapshot import Selection, Snapshot, snapshot_index, take_snapshot


@dataclass
class Target:
    old: str
    snapshot: Snapshot
    facts: list[str]
    messages: str = ""
    notes: list[str] = field(default_factory=list)
    # Staged paths of a working tree review: the files on disk may have undone them.
    staged: list[bytes] = field(default_factory=list)
    base: str | None = None


async def resolve_target(
    request: ReviewTarget,
    scope: Scope,
    settings: Settings,
    repository: Repository,
    shadow: Shadow,
    pathspecs: list[str],
    denied: list[str],
) -> Target:
    head = repository.head or repository.empty_tree
    facts = [f"The repository root is {repository.root}."]
    if pathspecs:
        facts.append("The caller chose some paths; other files may have changed too.")
    if scope == "working_tree":
        wanted = (request.untracked or settings.untracked) == "include"
        staged = await staged_paths(shadow, head, pathspecs)
        selection = Selection(wanted, pathspecs, denied=denied)
        snapshot = await take_snapshot(repository, shadow, selection)
        snapshot.left_out |= dict.fromkeys(await flagged_edits(shadow, pathspecs), "overlooked")
        facts.append("The change is the uncommitted work on disk.")
        return Target(head, snapshot, facts, staged=staged)
    if scope == "staged":
        facts.append(
            "The change is what is staged. Files on disk may differ: read the reviewed version "
            "with `git show :PATH`."
        )
        return Target(head, await snapshot_index(shadow, pathspecs), facts)

    if scope == "branch":
        span = await revisions.branch_span(repository, request.base, request.commit)
    else:
        span = await revisions.commit_span(repository, str(request.commit))
    status = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
    messages, uncommitted = await together(
        lambda: revisions.commit_messages(repository, span), lambda: shadow.git(*status)
    )
    target = Target(span.old, Snapshot(span.new), facts, messages, base=span.base_name)
    facts.append(f"The change is from {span.old} to commit {span.new}.")
    if uncommitted or span.new != head:
        facts.append(f"Files on disk differ from it: read them with `git show {span.new}:PATH`.")
    if uncommitted and scope == "branch":
        target.notes.append(
            'Uncommitted edits lie outside this review; scope="working_tree" covers them.'
        )
    return target
