"""What Codex starts on: the user's files, with the work of the job that it follows."""

from dataclasses import dataclass

from cic.base.paths import shown
from cic.contract.errors import Failure
from cic.git import index
from cic.git.merge import merge_trees
from cic.jobs.baseline import Baseline
from cic.jobs.env import JobEnv
from cic.jobs.moves import choose_checkout
from cic.runs.delegate.rebase import rebase_edits, stays_applied
from cic.scratch.checkout import commit_as_cic, starting_commit
from cic.scratch.git_dir import SCRATCH_BRANCH
from cic.scratch.history import SideWork
from cic.scratch.start import Start
from cic.store.folder import JobFolder


@dataclass
class _Telling:
    """What Codex and the user are told of the earlier job's work."""

    facts: list[str]
    notes: list[str]


async def begin(
    start: Start, env: JobEnv, facts: list[str], notes: list[str]
) -> tuple[str, Baseline]:
    """Make the starting commit and store the baseline. Adds `facts` for Codex, and `notes`."""
    repository, shadow, snapshot = start.repository, start.shadow, start.snapshot
    alternates = (shadow.objects / "info/alternates").read_bytes()
    telling, earlier = _Telling(facts, notes), env.edits_from
    before = Baseline.load(earlier) if earlier else None
    side_work, tree = before.side_work if before else [], snapshot.tree
    if earlier and before and before.spans:
        chosen = await choose_checkout(earlier, before, env.settings, start.root, is_named=True)
        if chosen.root != repository.root:
            message = f"That job worked in {before.root}; pass it as workspace_root."
            raise Failure("invalid_arguments", message, field="follow_up")
        shadow.borrow(earlier.shadow / "objects")
        shadow.take_edit_order(earlier.shadow)
        tree = await _with_earlier_edits(start, earlier, before, telling)
    # HEAD is the user's files alone, so that Codex can restore one that it changed earlier.
    if repository.head and [snapshot.tree] == snapshot.committed:
        commit = repository.head
    else:
        commit = await starting_commit(repository, shadow, snapshot.tree)
        facts.append("The newest commit is not the user's own: it holds their uncommitted work.")
    recreated = await _recreate(start, commit, side_work, telling)
    if commit != repository.head or tree != snapshot.tree or recreated:
        kept_by_user = filter(None, [repository.head, *snapshot.committed])
        await shadow.pack([commit, snapshot.tree, tree, *recreated], list(kept_by_user))
    # With the pack made, the earlier job is no longer needed and may be evicted.
    (shadow.objects / "info/alternates").write_bytes(alternates)
    baseline = Baseline(
        root=str(repository.root),
        tree=snapshot.tree,
        commit=commit,
        revises=tree if tree != snapshot.tree else None,
        recreated=recreated,
        filters=[*shadow.filters, *snapshot.submodule_filters],
        dependencies=[path.hex() for path in start.extras],
        notes=notes,
    )
    baseline.save(env.folder)
    return commit, baseline


async def _with_earlier_edits(
    start: Start, earlier: JobFolder, baseline: Baseline, telling: _Telling
) -> str:
    """Return the user's files with any unapplied rounds."""
    shadow, snapshot = start.shadow, start.snapshot
    if not baseline.has_patch:
        return snapshot.tree
    merged = await rebase_edits(shadow, snapshot, earlier, baseline, to_send=True)
    is_all_there = merged.tree == snapshot.tree and not merged.conflicts
    if is_all_there or await stays_applied(shadow, snapshot.tree, earlier, baseline):
        telling.facts.append("The user has applied your earlier edits.")
        telling.notes.append("The earlier patch is already applied; this one goes on top of it.")
        return snapshot.tree
    if merged.conflicts:
        names = ", ".join(map(shown, merged.conflicts[:50]))
        lost = f"edits to these files clash with the user's, whose version was kept: {names}."
        telling.facts.append(f"Your earlier {lost} Redo them there if they are still needed.")
        telling.notes.append(f"The earlier job's {lost}")
    telling.facts.append(
        "HEAD is the user's current files. Your earlier edits are uncommitted changes on it."
    )
    telling.notes.append("This patch includes the earlier job's edits: apply this one alone.")
    return merged.tree


async def _recreate(start: Start, head: str, works: list[SideWork], telling: _Telling) -> list[str]:
    """Put each stash and branch on `head` again, as refs of the shadow, and list their commits."""
    shadow, now = start.shadow, start.snapshot.tree
    commits: list[str] = []
    stashes: list[str] = []
    names: list[str] = []

    async def commit(tree: str, *parents: str) -> str:
        commits.append(await commit_as_cic(shadow, tree, parents, "Your earlier work"))
        return commits[-1]

    for work in works:
        merged = await merge_trees(shadow, work.before, now, work.after)
        parent, before, after = head, now, merged.tree
        if merged.conflicts:  # Git then shows Codex the conflict, where a merge would drop it.
            changes = await index.tree_changes(shadow.git, work.before, work.after)
            before = await index.edited_tree(shadow.git, now, [c.old for c in changes])
            after = await index.edited_tree(shadow.git, now, [c.new for c in changes])
            parent = await commit(before, head)
        elif after == now:
            continue
        if work.kind == "branch":
            name = "cic-earlier" if work.name == SCRATCH_BRANCH else work.name
            is_plain = not (await shadow.git.attempt("check-ref-format", f"x/{name}")).returncode
            names.append(f"branch {(name := name if is_plain else f'cic-earlier-{len(names)}')}")
            await shadow.git("update-ref", f"refs/heads/{name}", await commit(after, parent))
        else:
            names.append(f"stash@{{{len(stashes)}}}")
            stashes.append(await commit(after, parent, await commit(before, parent)))
    for stash in reversed(stashes):
        update = ("update-ref", "--create-reflog", "-m", "Your earlier work", "refs/stash", stash)
        git = shadow.git.with_env(GIT_COMMITTER_NAME="cic", GIT_COMMITTER_EMAIL="cic@localhost")
        await git(*update)
    if names:
        telling.facts.append(
            f"Earlier work of yours that is not in the files is in {', '.join(names)}. Only what "
            "is in the files when you finish goes into the patch."
        )
    return commits
