"""Capturing a scratch tree into a job's folder: Codex's own edits, and all that it left beside."""

import errno
import os

import orjson

from cic.base.files import remove, write_atomically
from cic.base.paths import shown
from cic.base.tasks import in_thread
from cic.contract.common import NotInPatch
from cic.contract.errors import Failure
from cic.git import index
from cic.git.diff import Diff
from cic.git.keep import keep
from cic.git.merge import merge_trees
from cic.git.patch import write_patch
from cic.git.shadow import Shadow
from cic.jobs.baseline import Baseline
from cic.jobs.moves import has_lost_its_objects
from cic.scratch.capture import capture
from cic.scratch.checkout import Scratch
from cic.scratch.history import History, SideWork, read_history
from cic.scratch.own_edits import own_edits
from cic.scratch.room import delete_largest
from cic.store.folder import JobFolder


async def save(
    folder: JobFolder, scratch: Scratch, baseline: Baseline, shadow: Shadow, *, final: bool
) -> tuple[Diff | None, list[NotInPatch]]:
    """Capture the tree unless that is done, and write the patch. Updates and stores `baseline`.

    On a full disk the patch comes first: large files that it could not hold are deleted for it.
    """
    deleted: list[NotInPatch] = []
    while True:
        try:
            if not baseline.is_captured:
                await _capture(folder, scratch, baseline, shadow, final)
            diff = None
            if baseline.result and baseline.has_patch:
                view = scratch.view(shadow)  # The user's folder may be gone by now.
                diff = await write_patch(view, baseline.tree, baseline.result, folder.patch_path)
            else:
                remove(folder.patch_path)
            break
        except (Failure, OSError) as error:
            if _is_disk_full(error) and (freed := await delete_largest(scratch, shadow)):
                deleted += [NotInPatch(path=shown(freed), reason="filled_the_disk")]
                remove(folder.saved_files / os.fsdecode(freed))
            elif isinstance(error, Failure) and has_lost_its_objects(folder):
                message = (
                    f"The repository is no longer at {baseline.root}, and the patch needs its "
                    "objects. Ask for this job, or apply it, from the repository's new place."
                )
                raise Failure("worktree_error", message) from error
            else:
                raise
    listed = [NotInPatch(**one) for one in orjson.loads(folder.not_in_patch_path.read_bytes())]
    if deleted:
        gone = {entry.path for entry in deleted}
        _write_listing(folder, listed := deleted + [e for e in listed if e.path not in gone])
    return diff, listed


def _is_disk_full(error: Failure | OSError) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return error.error.code == "store_unavailable" and "Read-only" not in error.error.message


def _write_listing(folder: JobFolder, entries: list[NotInPatch]) -> None:
    write_atomically(folder.not_in_patch_path, orjson.dumps([dict(entry) for entry in entries]))


async def _capture(
    folder: JobFolder, scratch: Scratch, baseline: Baseline, shadow: Shadow, final: bool
) -> None:
    view = scratch.view(shadow)
    captured = await capture(scratch, shadow, baseline.extras, folder.saved_files)
    result, history = await apart_from_moves(scratch, view, baseline, captured.tree)
    side_work = [work for work in history.side_work if not await _is_in(view, work, result)]
    now = baseline.replace(
        result=result, result_is_final=final, side_work=side_work, moved_to=history.moved_to
    )
    await keep(view, now.spans)
    await in_thread(remove, folder.side_patches)
    entries = []
    for number, work in enumerate(side_work, 1):
        folder.side_patches.mkdir(exist_ok=True)
        path = folder.side_patches / f"{number}-{work.kind}.patch"
        await write_patch(view, work.before, work.after, path)
        entries.append(NotInPatch(path=work.name, reason=work.kind, saved_at=shown(bytes(path))))
    entries += [NotInPatch(path=name, reason=kind) for name, kind in history.unsaved.items()]
    _write_listing(folder, entries + captured.uncarried)
    now.save(folder)
    for name, value in now:
        setattr(baseline, name, value)


async def apart_from_moves(
    scratch: Scratch, shadow: Shadow, baseline: Baseline, left: str
) -> tuple[str, History]:
    """Give the user's files with Codex's edits alone, from the tree that it `left`."""
    if not baseline.commit:
        return left, History()
    history = await read_history(scratch, shadow, baseline.commit, baseline.recreated)
    if not history.moved_to:
        return left, history
    git = shadow.git
    other = await git.line("rev-parse", f"{history.moved_to}^{{tree}}")
    merged = await own_edits(
        shadow, baseline.tree, other, left, by_checkout=history.has_checked_out
    )
    if clashing := set(merged.conflicts):
        edits = [c.new for c in await index.tree_changes(git, other, left) if c.path in clashing]
        name = ", ".join(map(shown, merged.conflicts[:20]))
        after = await index.edited_tree(git, other, edits)
        history.side_work.append(SideWork(kind="conflict", name=name, before=other, after=after))
    return merged.tree, history


async def _is_in(shadow: Shadow, work: SideWork, tree: str) -> bool:
    """Say whether the patch has this work too, as after `git stash apply`."""
    merged = await merge_trees(shadow, work.before, tree, work.after)
    return merged.tree == tree and not merged.conflicts


def notes_on(baseline: Baseline) -> list[str]:
    notes = []
    if baseline.moved_to:
        notes.append(
            f"Codex moved to commit {baseline.moved_to[:12]}. The patch holds only the edits that "
            "it made there, put onto your files."
        )
    if baseline.side_work:
        notes.append(
            "Some of Codex's work is not in its files. not_in_patch has each part as a patch "
            "file, and a follow-up starts with them."
        )
    return notes
