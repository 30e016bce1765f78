"""Shrinking an old job to what reading, applying and continuing it need."""

import contextlib
import os
from pathlib import Path

import orjson
import trio

from cic.base.files import read_or_empty, remove
from cic.base.paths import shown
from cic.base.tasks import in_thread
from cic.config import Settings
from cic.contract.errors import Failure
from cic.git import index
from cic.git.keep import keep, keep_only
from cic.git.shadow import Shadow
from cic.jobs.baseline import Baseline
from cic.jobs.moves import starting_head
from cic.store.folder import JobFolder
from cic.store.records import Record

GIT_BULK_SECONDS, SAVED_BULK_SECONDS = 86_400, 7 * 86_400
_SMALL_BYTES, _LARGE_FILE_BYTES = 2**20, 2**16


async def shed_bulk(folder: JobFolder, record: Record, settings: Settings, now: float) -> None:
    if record.finished_at is None or record.edits_stranded or record.kind != "codex_delegate":
        return
    age = now - record.finished_at
    is_git_due = age > GIT_BULK_SECONDS and not folder.has("repacked")
    is_saved_due = age > SAVED_BULK_SECONDS and not folder.has("thinned")
    with contextlib.suppress(OSError):  # The store may be full or read-only.
        if (is_git_due or is_saved_due) and (lock := folder.try_lock()):
            with lock, trio.CancelScope(shield=True):
                if is_git_due:
                    await _repack(folder, settings)
                if is_saved_due:
                    await in_thread(_thin_saved_files, folder)


async def _repack(folder: JobFolder, settings: Settings) -> None:
    """Drop the copy of the user's index and large files. A 0.2.0 job gains what it needs."""
    if baseline := Baseline.load(folder):
        shadow = baseline.objects(folder, settings)
        sizes = await in_thread(_sizes, shadow.objects)
        # Objects that the job borrows may be gone, and the rest is then better kept.
        with contextlib.suppress(Failure):
            if sum(sizes.values()) > _SMALL_BYTES:
                await _drop_large_files(folder, baseline, shadow)
            elif not baseline.commit:
                await keep(shadow, baseline.spans)
        for name in ("index", "sharedindex.*", "modules"):
            for path in shadow.path.glob(name):
                await in_thread(remove, path)
    folder.mark("repacked")


async def _drop_large_files(folder: JobFolder, baseline: Baseline, shadow: Shadow) -> None:
    """Take the user's large uncommitted files that Codex left alone out of the job's trees.

    The trees stay whole, so that the patch can still be reviewed in a copy.
    """
    git = shadow.git
    head = starting_head(folder) or await index.edited_tree(git, None, [])
    touched = {c.path for span in baseline.spans for c in await index.tree_changes(git, *span)}
    changes = await index.tree_changes(git, head, baseline.tree)
    own = [change for change in changes if change.new.or_none() and change.path not in touched]
    request = b"".join(change.new.oid + b"\n" for change in own)
    rows = (await git("cat-file", "--batch-check=%(objectsize)", stdin=request)).splitlines()
    small = [row.isdigit() and int(row) <= _LARGE_FILE_BYTES for row in rows]
    as_committed = [c.old for c, is_small in zip(own, small, strict=True) if not is_small]
    for name in ("tree", "revises", "result"):
        if tree := getattr(baseline, name):
            setattr(baseline, name, await index.edited_tree(git, tree, as_committed))
    kept = {c.new.oid.decode() for c, is_small in zip(own, small, strict=True) if is_small}
    baseline.save(folder, durable=True)
    await keep_only(shadow, [(baseline.tree, baseline.tree), *baseline.spans], kept)


def _thin_saved_files(folder: JobFolder) -> None:
    """Drop the files that were too large for the patch, and all but the smallest build output."""
    entries = orjson.loads(read_or_empty(folder.not_in_patch_path) or b"[]")
    named = {entry["path"] for entry in entries if entry["reason"] != "too_large"}
    room = _SMALL_BYTES
    for path, size in sorted(_sizes(folder.saved_files).items(), key=lambda item: item[1]):
        if (
            shown(bytes(path.relative_to(folder.saved_files))) not in named
            and (room := room - size) < 0
        ):
            remove(path)
    folder.mark("thinned")


def _sizes(top: Path) -> dict[Path, int]:
    paths = (Path(folder, name) for folder, _, names in os.walk(top) for name in names)
    return {path: path.lstat().st_size for path in paths}
