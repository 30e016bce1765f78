"""From a review's scope to two trees, and what Codex and the caller must be told about them."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cic.base.files import read_or_empty
from cic.base.paths import project_root
from cic.base.tasks import in_thread, together
from cic.config import Settings
from cic.contract.common import Scope
from cic.contract.errors import Failure
from cic.contract.requests import ReviewTarget
from cic.git import revisions
from cic.git.overlooked import flagged_edits, staged_paths
from cic.git.repository import Repository, discover
from cic.git.shadow import Shadow
from cic.git.snapshot import Selection, Snapshot, snapshot_index, take_snapshot
from cic.jobs.baseline import Baseline
from cic.jobs.env import JobEnv
from cic.project_file import NAME, read_project_file
from cic.scratch.withheld import withheld_paths
from cic.store.store import Store

ON_DISK = ("working_tree", "since_base")


@dataclass
class Target:
    repository: Repository
    shadow: Shadow
    pathspecs: list[str]
    # Absolute paths that Codex must not be given.
    denied: list[str]
    # None for a delegate's patch.
    scope: Scope | None
    old: str = ""
    snapshot: Snapshot = field(default_factory=Snapshot)
    facts: list[str] = field(default_factory=list)
    messages: str = ""
    notes: list[str] = field(default_factory=list)
    # Staged paths of a review of the files on disk, which may have undone them.
    staged: list[bytes] = field(default_factory=list)
    base: str | None = None

    @property
    def new(self) -> str:
        return self.snapshot.tree


@contextlib.contextmanager
def borrowing(shadow: Shadow, objects: Path) -> Iterator[None]:
    """Read another job's objects for a while only: that job may be evicted before this one."""
    alternates = shadow.objects / "info/alternates"
    before = alternates.read_bytes()
    shadow.borrow(objects)
    try:
        yield
    finally:
        alternates.write_bytes(before)


def name_of(request: ReviewTarget, cwd: Path, base: str | None = None) -> str:
    """Say in a few words what is reviewed. `base` is the one that was found, if it is known."""
    base, tip = base or request.base, request.commit or _branch(cwd) or "HEAD"
    scope = request.scope or ("branch" if base else "commit" if request.commit else "working_tree")
    name = {
        "working_tree": f"uncommitted work on {tip}",
        "staged": f"staged changes on {tip}",
        "commit": f"commit {tip}",
        "branch": f"{base}...{tip}" if base else f"branch {tip}",
        "since_base": f"{tip} since {base or 'its base'}, with uncommitted work",
    }[scope]
    name = f"patch of job {request.patch_of[:8]}" if request.patch_of else name
    return f"{name} in {', '.join(request.paths)}" if request.paths else name


def _branch(cwd: Path) -> str:
    """Read the current branch's name. A job's title is needed before any git command runs."""
    git_dir = project_root(cwd) / ".git"
    if git_dir.is_file():
        git_dir = git_dir.parent / os.fsdecode(read_or_empty(git_dir)[len("gitdir: ") :].strip())
    name = read_or_empty(git_dir / "HEAD").partition(b"refs/heads/")[2].strip()
    return "" if name.startswith(b".") else name.decode(errors="replace")  # Reftable's stand-in.


async def resolve_target(request: ReviewTarget, env: JobEnv) -> Target:
    """Resolve the request into a new shadow in the job's folder."""
    settings = env.settings
    scope = _scope(request)
    repository = await discover(env.cwd, settings.git_timeout_seconds)
    pathspecs = revisions.pathspecs(request.paths or [], repository.root)
    shadow = await in_thread(Shadow.create, env.folder.shadow, repository)
    denied = await in_thread(withheld_paths, settings, repository.root)
    target = Target(repository, shadow, pathspecs, denied, scope)
    if pathspecs:
        target.facts.append("The caller chose some paths; other files may have changed too.")
    if request.patch_of:
        await _take_patch(target, request.patch_of, settings)
        return target

    await _refuse_ignored_folder(target)
    target.old = repository.head or repository.empty_tree
    if scope == "staged":
        target.snapshot = await snapshot_index(shadow, pathspecs)
        target.facts.append("The change is what is staged.")
    elif scope == "working_tree":
        await _take_files(target, request, settings)
        target.facts.append("The change is the uncommitted work.")
    elif scope == "commit":
        await _take_span(target, await revisions.commit_span(repository, str(request.commit)))
        target.facts.append(f"The change is commit {target.new}.")
    else:
        await _take_branch(target, request, settings)
    return target


def _scope(request: ReviewTarget) -> Scope | None:
    if not request.patch_of:
        return revisions.infer_scope(request.scope, request.base, request.commit)
    for name in ("scope", "base", "commit"):
        if getattr(request, name):
            message = f"{name} contradicts patch_of; drop one of them."
            raise Failure("invalid_arguments", message, field=name)
    return None


async def _refuse_ignored_folder(target: Target) -> None:
    """Refuse a folder of which git sees nothing: the review would be of other code."""
    root, prefix = target.repository.root, target.repository.prefix
    if not prefix:
        return
    git = target.shadow.git
    ignored, tracked = await together(
        lambda: git.attempt("check-ignore", "--no-index", "-q", "--", f"./{prefix}"),
        lambda: git("ls-files", "-z", "--", f":(literal){prefix}"),
    )
    if not (ignored.returncode or tracked):
        message = (
            f"The repository at {root} ignores {prefix}, so a review would show nothing from that "
            f"folder. To review the repository's own changes, work in {root}."
        )
        raise Failure("invalid_workspace_root", message, field="workspace_root")


async def _take_files(target: Target, request: ReviewTarget, settings: Settings) -> None:
    repository, shadow, pathspecs = target.repository, target.shadow, target.pathspecs
    wanted = (request.untracked or settings.untracked) == "include"
    target.staged = await staged_paths(shadow, repository.head or repository.empty_tree, pathspecs)
    selection = Selection(wanted, pathspecs, denied=target.denied)
    target.snapshot = await take_snapshot(repository, shadow, selection)
    target.snapshot.left_out |= dict.fromkeys(await flagged_edits(shadow, pathspecs), "overlooked")


async def _take_span(target: Target, span: revisions.Span) -> None:
    target.old, target.snapshot, target.base = span.old, Snapshot(span.new), span.base_name
    target.messages = await revisions.commit_messages(target.repository, span)


async def _take_branch(target: Target, request: ReviewTarget, settings: Settings) -> None:
    repository = target.repository
    base = request.base or (await in_thread(read_project_file, repository.root)).base
    if base and not request.base and not await revisions.commit_id(repository, base):
        raise Failure("invalid_base", f"The base in {NAME}, {base}, names no commit.", field="base")
    await _take_span(target, await revisions.branch_span(repository, base, request.commit))
    if target.scope == "since_base":
        await _take_files(target, request, settings)
        target.facts.append(f"The change is all work since {target.old}, committed or not.")
        return
    target.facts.append(f"The change is from {target.old} to commit {target.new}.")
    status = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all")
    if target.new == repository.head and await target.shadow.git(*status):
        target.notes.append(
            'Uncommitted edits lie outside this review; scope="since_base" includes them.'
        )


async def _take_patch(target: Target, job_id: str, settings: Settings) -> None:
    job = Store(settings.state_dir).folder(job_id)
    baseline = Baseline.load(job)
    if not baseline or not baseline.result or baseline.result == baseline.tree:
        raise Failure("no_patch", "That job has no patch to review.", field="patch_of")
    if baseline.root != str(target.repository.root):
        message = f"That job worked in {baseline.root}; pass it as workspace_root."
        raise Failure("invalid_arguments", message, field="patch_of")
    with borrowing(target.shadow, job.shadow / "objects"):
        committed = [*filter(None, [target.repository.head])]
        await target.shadow.pack([baseline.tree, baseline.result], committed)
    target.old, target.snapshot = baseline.tree, Snapshot(baseline.result)
    target.facts.append("The change is a patch that a coding agent has proposed.")


async def hint_at_branch(target: Target) -> str | None:
    """With no uncommitted work, point at the commits that the user may have meant."""
    repository = target.repository
    with contextlib.suppress(Failure):
        base = (await in_thread(read_project_file, repository.root)).base
        span = await revisions.branch_span(repository, base, None)
        if span.old != span.new:
            name = span.base_name
            return f'This branch has commits that {name} lacks; base="{name}" reviews them.'
    return None
