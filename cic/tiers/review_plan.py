"""From a review's arguments to its prompts. The dry run and the review both use this."""

import os
from dataclasses import dataclass, field

from cic.base.paths import shown, under
from cic.base.tasks import in_thread, together
from cic.contract.errors import Failure
from cic.contract.requests import ReviewTarget
from cic.git import revisions
from cic.git.diff import Diff, write_diff
from cic.git.repository import Repository, discover
from cic.git.shadow import Shadow
from cic.git.snapshot import Selection, Snapshot, snapshot_index, take_snapshot
from cic.redact import sanitize
from cic.tiers.coverage import Division, divide, render
from cic.tiers.prompts import review_prompt
from cic.tiers.work import Site

_LEAST_BUDGET = 500
_UNSEEN_CHARS = 4000


@dataclass
class _Target:
    old: str
    snapshot: Snapshot
    facts: list[str]
    messages: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ReviewPlan:
    shadow: Shadow
    tree: str
    diff: Diff
    division: Division
    prompts: list[str]
    untracked: list[str]
    notes: list[str]


async def plan_review(request: ReviewTarget, site: Site) -> ReviewPlan:
    """Also records in `site.meta` what was resolved, cut and withheld."""
    settings, meta = site.settings, site.meta
    site.refuse_oversized(extra_context=request.extra_context)
    meta.scope = revisions.infer_scope(request.scope, request.base, request.commit)
    pathspecs = revisions.pathspecs(request.paths or [])
    repository = await discover(site.cwd, settings.git_timeout_seconds)
    shadow = await in_thread(Shadow.create, site.folder.path / "git", repository)
    target = await _resolve(request, site, repository, shadow, pathspecs)
    new = target.snapshot.tree
    await _require_matches(repository, shadow, pathspecs, (new, target.old))
    meta.paths = request.paths

    budget = settings.max_input_bytes - len((request.extra_context or "").encode())
    messages = sanitize(target.messages, budget // 20)
    budget -= len(messages.encode())
    if budget < _LEAST_BUDGET:
        message = "extra_context leaves no room for the diff within MAX_INPUT_BYTES."
        raise Failure("input_too_large", message, field="extra_context")
    path = shadow.path / "review.diff"
    diff = await write_diff(
        shadow, target.old, new, path, hunk_bytes=budget // 2, pathspecs=pathspecs
    )
    paths = diff.paths
    filtered, marks = await together(
        lambda: shadow.filtered(paths), lambda: shadow.attribute("linguist-generated", paths)
    )
    withheld = await in_thread(_reasons, shadow, target.snapshot)
    withheld |= dict.fromkeys(filtered, "filtered")
    # A change must not excuse itself by declaring its own files generated.
    changes_rules = any(path.endswith(b".gitattributes") for path in [*paths, *withheld])
    generated = {p for p, mark in marks.items() if mark in ("set", "true") and not changes_rules}
    masked: set[bytes] = set()

    def compose() -> tuple[Division, list[str]]:
        division = divide(
            diff,
            budget=budget,
            max_passes=request.max_passes,
            withheld=withheld,
            marked_generated=generated,
        )
        prompts = []
        for number, one in enumerate(division.passes, 1):
            part = f"This is part {number} of {len(division.passes)}; others review the rest."
            unseen = sorted({*division.omitted, *({*paths} - {*one.paths})})
            prompt = review_prompt(
                facts=[*target.facts, *([part] if len(division.passes) > 1 else [])],
                extra_context=request.extra_context,
                messages=messages,
                unseen=sanitize("\n".join(map(shown, unseen[:200])), _UNSEEN_CHARS),
                diff=render(diff, one, masked),
            )
            prompts.append(prompt)
        return division, prompts

    division, prompts = await in_thread(compose)
    masked |= {path for path, reason in division.omitted.items() if reason == "secret"}
    meta.context_summary, meta.redacted_paths = diff.summary, [*map(shown, sorted(masked))]
    if division.passes_needed > len(prompts):
        meta.truncated = True
        meta.truncation_hint = (
            f"The diff needs {division.passes_needed} passes (max_passes, at most 16), "
            "or narrower paths."
        )
    untracked = [shown(path) for path in target.snapshot.untracked]
    return ReviewPlan(shadow, new, diff, division, prompts, untracked, target.notes)


async def _resolve(
    request: ReviewTarget,
    site: Site,
    repository: Repository,
    shadow: Shadow,
    pathspecs: list[str],
) -> _Target:
    meta, head = site.meta, repository.head or repository.empty_tree
    facts = [f"The repository root is {repository.root}."]
    if meta.scope == "working_tree":
        wanted = (request.untracked or site.settings.untracked) == "include"
        snapshot = await take_snapshot(repository, shadow, Selection(wanted, pathspecs))
        return _Target(head, snapshot, [*facts, "The change is the uncommitted work on disk."])
    if meta.scope == "staged":
        facts.append(
            "The change is what is staged. Files on disk may differ: read the reviewed version "
            "with `git show :PATH`."
        )
        return _Target(head, await snapshot_index(shadow, pathspecs), facts)

    if meta.scope == "branch":
        span = await revisions.branch_span(repository, request.base, request.commit)
    else:
        span = await revisions.commit_span(repository, str(request.commit))
    meta.base, meta.commit = span.base_name, request.commit
    status = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
    messages, uncommitted = await together(
        lambda: revisions.commit_messages(repository, span), lambda: shadow.git(*status)
    )
    target = _Target(span.old, Snapshot(span.new), facts, messages)
    facts.append(f"The change is from {span.old} to commit {span.new}.")
    if uncommitted or span.new != head:
        facts.append(f"Files on disk differ from it: read them with `git show {span.new}:PATH`.")
    if uncommitted and meta.scope == "branch":
        target.notes.append(
            'Uncommitted edits lie outside this review; scope="working_tree" covers them.'
        )
    return target


async def _require_matches(
    repository: Repository, shadow: Shadow, pathspecs: list[str], trees: tuple[str, str]
) -> None:
    """A mistyped path would silently shrink the review."""
    for position, spec in enumerate(pathspecs, 1):
        if spec.startswith(":") or os.path.lexists(repository.root / spec):
            continue
        for tree in trees:
            comparison = ("diff-tree", "-r", "--quiet", repository.empty_tree, tree, "--", spec)
            if (await shadow.git.attempt(*comparison)).returncode:
                break
        else:
            message = f"paths item {position} matches no file; paths start at the repository root."
            raise Failure("invalid_paths", message, field="paths")


def _reasons(shadow: Shadow, snapshot: Snapshot) -> dict[bytes, str]:
    reasons = dict(snapshot.left_out)
    for path, reason in reasons.items():
        if reason == "dependencies":
            reasons[path] = "generated"
        elif reason == "too_large":
            with under(shadow.root, path).open("rb") as file:
                if b"\0" in file.read(8000):  # Git's own test.
                    reasons[path] = "binary"
    return reasons
