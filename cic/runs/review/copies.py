"""Making Codex's copy hold a reviewed revision, with nothing that the snapshot withholds."""

import os
import re
from collections.abc import Collection
from dataclasses import replace

from cic.base.paths import holds, inside_any, is_within, real
from cic.base.tasks import in_thread
from cic.contract.errors import Failure
from cic.git import index
from cic.git.index import GITLINK, Change, Entry
from cic.runs.review.plan import ReviewPlan
from cic.runs.review.target import ON_DISK, borrowing
from cic.scratch.checkout import starting_commit
from cic.scratch.start import Start
from cic.secrets.files import is_secret_file

# Codex takes skills from these, as instructions.
_CODEX_FOLDER = re.compile(rb"(?i)(^|/)\.(agents/skills(/|\Z)|agents\Z|codex(/|\Z))")


async def reviewed_tree(start: Start, plan: ReviewPlan) -> str | None:
    """Build the tree that Codex reads. None if a partial clone has the diff, but not the rest."""
    # The snapshot has the files on disk already, but it may be a moment newer than the diff.
    only = set(plan.diff.paths) if plan.target.scope in ON_DISK else None
    try:
        return await _laid_over(start, plan, start.snapshot.tree, plan.tree, only)
    except Failure as failure:
        if failure.error.code != "missing_objects":
            raise
        return None


async def before_and_after(start: Start, plan: ReviewPlan, tree: str) -> tuple[str, str]:
    """Commit the base and then `tree`, for writable copies. The change alone lies between them."""
    only = None if not plan.target.pathspecs else set(plan.diff.paths)
    shadow, repository = start.shadow, start.repository
    base = await _laid_over(start, plan, tree, plan.target.old, only)
    before = await starting_commit(repository, shadow, base)
    after = await starting_commit(replace(repository, head=before), shadow, tree)
    await _pack(start, [after])
    return before, after


async def _laid_over(
    start: Start, plan: ReviewPlan, tree: str, revision: str, only: Collection[bytes] | None
) -> str:
    """Give `tree` the files of `revision`, or `only` those, where Codex may have them."""
    shadow = start.shadow
    with borrowing(shadow, plan.shadow.objects):
        changes = await index.tree_changes(shadow.git, tree, revision)
        wanted = [change for change in changes if only is None or change.path in only]
        if not (entries := await in_thread(_entries, start, plan, changes, wanted)):
            return tree
        await _pack(start, [made := await index.edited_tree(shadow.git, tree, entries)])
    return made


async def _pack(start: Start, wanted: list[str]) -> None:
    kept_by_user = filter(None, [start.repository.head, *start.snapshot.committed])
    await start.shadow.pack(wanted, list(kept_by_user))


def _entries(
    start: Start, plan: ReviewPlan, changes: list[Change], wanted: list[Change]
) -> list[Entry]:
    """Choose the index entries to set. Any other path stays as the snapshot has it."""
    if not wanted:
        return []
    submodules = [change.path for change in changes if change.new.mode == GITLINK]
    is_kept = is_within([*submodules, *start.extras, *_linked_skills(start)])
    is_sparse = is_within(path for path, why in start.snapshot.left_out.items() if why == "sparse")
    is_denied, changed = inside_any(start.withheld, start.root), set(plan.diff.paths)
    # Under its new name too, a secret file is one.
    secrets = {side.path for file in plan.diff.files if file.is_secret for side in file.sides}

    def is_taken(path: bytes) -> bool:
        is_hidden = path in secrets or is_secret_file(os.fsdecode(path)) or is_denied(path)
        is_absent = is_sparse(path) and path not in changed
        return not (is_hidden or is_absent or is_kept(path) or _CODEX_FOLDER.search(path))

    return [change.new for change in wanted if is_taken(change.path)]


def _linked_skills(start: Start) -> list[bytes]:
    """List the folders in the project that the user's skill folders link to."""
    places = [at for at in (start.cwd, *start.cwd.parents) if holds(start.root, at)]
    folders = [at / name / "skills" for at in places for name in (".agents", ".codex")]
    skills = [real(at) for folder in folders for at in (folder, *folder.glob("*"))]
    inside = (at for at in skills if holds(start.root, at.parent) and at.is_dir())
    return [os.fsencode(at.relative_to(start.root)) for at in inside]
