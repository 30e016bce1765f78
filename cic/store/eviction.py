"""Which finished jobs go, and in what order."""

from collections import defaultdict
from collections.abc import Iterable

from cic.store.folder import JobFolder
from cic.store.records import Record

Stored = tuple[JobFolder, Record]


def is_expired(record: Record, now: float) -> bool:
    return record.expires_at is not None and record.expires_at <= now


def holds_unapplied_edits(folder: JobFolder, record: Record) -> bool:
    return (record.has_edits or record.edits_stranded) and not folder.has("applied")


def to_evict(jobs: Iterable[Stored], most: int, now: float) -> list[JobFolder]:
    """Choose expired jobs, then each workspace's excess, oldest first. An unread result stays."""
    doomed = []
    countable: dict[str, list[Stored]] = defaultdict(list)
    for folder, record in jobs:
        if is_expired(record, now):
            doomed.append(folder)
        elif record.finished_at is not None and not holds_unapplied_edits(folder, record):
            countable[record.project].append((folder, record))
    for stored in countable.values():
        doomed += _excess(stored, most) if len(stored) > most else []
    return doomed


def _excess(stored: list[Stored], most: int) -> list[JobFolder]:
    oldest_first = [folder for folder, _ in sorted(stored, key=lambda job: job[1].finished_at or 0)]
    read = {folder for folder in oldest_first if folder.has("read")}
    # Checked last: one that another cleanup has just deleted would pass for unread.
    present = [folder for folder in oldest_first if folder.path.exists()]
    return [folder for folder in present if folder in read][: max(0, len(present) - most)]
