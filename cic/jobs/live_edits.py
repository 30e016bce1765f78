"""A delegate's edits at any moment. This only reads the scratch tree, so Codex can work on."""

import shutil
from pathlib import Path

import trio

from cic.base.paths import is_within
from cic.base.processes import run_guarded
from cic.base.tasks import in_thread
from cic.config import Settings
from cic.git import index
from cic.git.command import split
from cic.git.diff import Diff
from cic.git.patch import write_patch
from cic.git.shadow import Shadow
from cic.jobs.baseline import Baseline
from cic.jobs.saving import apart_from_moves
from cic.scratch.capture import as_placed, too_large
from cic.scratch.checkout import Scratch
from cic.store.folder import JobFolder


async def changed_paths(
    folder: JobFolder, scratch: Scratch | None, settings: Settings
) -> list[bytes]:
    """List the files that the job has changed. While Codex works, this is an estimate."""
    if not (baseline := Baseline.load(folder)):
        return []
    shadow = baseline.shadow(folder, settings)
    paths, tree = set(), baseline.result or baseline.revises
    if scratch and _is_live(baseline, scratch):
        paths, tree = await _touched(scratch, scratch.view(shadow), baseline), baseline.revises
    if tree:
        git = baseline.objects(folder, settings).git
        paths |= {change.path for change in await index.tree_changes(git, baseline.tree, tree)}
    return sorted(paths)


async def diff_so_far(
    folder: JobFolder, scratch: Scratch | None, settings: Settings, work: Path
) -> Diff | None:
    """Diff the job's edits, writing only in `work`. None if the job has no snapshot yet."""
    if not (baseline := Baseline.load(folder)):
        return None
    own = baseline.shadow(folder, settings)
    (work / "objects/info").mkdir(parents=True)
    git = own.git.with_env(GIT_OBJECT_DIRECTORY=work / "objects")
    shadow = Shadow(own.path, work / "objects", git, own.filters).over(work, work / "index")
    shadow.borrow(own.objects)
    tree = baseline.result or baseline.revises or baseline.tree
    if scratch and _is_live(baseline, scratch):
        await in_thread(shutil.copy2, scratch.index, work / "index")
        view = scratch.view(shadow, work / "index")
        touched = await _touched(scratch, view, baseline)
        touched -= await view.filtered(list(touched))
        changes = await index.changed_on_disk(view.git)
        touched -= await in_thread(too_large, scratch, list(touched), changes)
        await index.add(view.git, sorted(touched))
        tree, _ = await apart_from_moves(scratch, view, baseline, await index.write_tree(view.git))
    return await write_patch(shadow, baseline.tree, tree, work / "changes.patch")


def _is_live(baseline: Baseline, scratch: Scratch) -> bool:
    return not baseline.is_captured and scratch.ready.exists()


async def _touched(scratch: Scratch, view: Shadow, baseline: Baseline) -> set[bytes]:
    git, listing = view.git, b""
    argv = git.argv("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    # Guarded, because git would wait for ever on a .gitignore that is a FIFO.
    with trio.move_on_after(git.timeout):
        listing = (await run_guarded(argv, env=git.env, cwd=git.cwd)).stdout
    is_extra, is_ours = is_within(baseline.extras), as_placed(scratch)
    return {
        path
        for path in split(listing)
        if not (is_extra(path) or is_ours(path) or path.endswith(b"/"))
    }
