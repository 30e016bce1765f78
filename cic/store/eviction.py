"""Which finished jobs go, and in what order."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable

from cic.store.folder import JobFolder, Mark
from cic.store.patch_state import is_pending
from cic.store.records import Record

Stored = tuple[JobFolder, Record]

# How long a job that holds nothing new stays after its last use, for an undo or a follow-up.
IDLE_SECONDS = 14 * 86_400
_USES: tuple[Mark, ...] = ("read", "applied", "settled", "discarded")


def is_expired(record: Record, now: float) -> bool:
    return record.expires_at is not None and record.expires_at <= now


def holds_unapplied_edits(folder: JobFolder, record: Record) -> bool:
    """Say whether the job has work that the user has neither taken nor let go."""
    if record.attempts:
        return any(_holds_work(folder.sibling(job_id)) for job_id in record.attempts)
    has_files_alone = record.has_edits and not folder.patch_path.exists()
    is_open = not (folder.has("discarded") or folder.has("settled") or folder.has("replaced"))
    return ((has_files_alone or record.edits_stranded) and is_open) or _holds_work(folder)


def _holds_work(folder: JobFolder) -> bool:
    """A patch that a follow-up replaced stays as long as that one does, as the way back."""
    if folder.has("discarded") or folder.has("settled"):
        return False
    if (later := folder.marked_by("replaced")) and not folder.has("applied"):
        return _holds_work(folder.sibling(later))
    return is_pending(folder) or (folder.side_patches.exists() and not later)


def _last_use(folder: JobFolder, record: Record) -> float | None:
    """Give when the job was last read or applied. Its attempts count as one job with it."""
    others = [folder.sibling(job_id) for job_id in (record.attempt_of, record.best) if job_id]
    times = []
    for path in (at.path / mark for at in (folder, *others) for mark in _USES):
        with contextlib.suppress(OSError):
            times.append(path.stat().st_mtime)
    if times or (record.attempt_of and not others[0].path.exists()):
        return max(record.finished_at or 0, *times, 0)
    return None


def to_evict(jobs: Iterable[Stored], most: int, now: float) -> list[JobFolder]:
    """Choose expired and idle jobs, then each workspace's excess, oldest first.

    An unapplied patch or an unread result goes only by a JOB_TTL that the user has set.
    """
    doomed = []
    countable: dict[str, list[tuple[JobFolder, float | None]]] = defaultdict(list)
    for folder, record in jobs:
        if is_expired(record, now) or folder.has("discarded"):
            doomed.append(folder)
        elif record.finished_at is not None and not holds_unapplied_edits(folder, record):
            used = _last_use(folder, record)
            if used is not None and record.expires_at is None and now - used > IDLE_SECONDS:
                doomed.append(folder)
            # Checked last: one that another cleanup has just deleted would pass for unread.
            elif folder.path.exists():
                countable[record.project].append((folder, used))
    for stored in countable.values():
        used_first = sorted((at, folder.job_id, folder) for folder, at in stored if at is not None)
        doomed += [folder for *_, folder in used_first[: max(0, len(stored) - most)]]
    return doomed
