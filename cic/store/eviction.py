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
    """Expired jobs, then each workspace's excess, oldest first. An unread result stays."""
    doomed = []
    countable: dict[str, list[Stored]] = defaultdict(list)
    for folder, record in jobs:
        if is_expired(record, now):
            doomed.append(folder)
        elif record.finished_at is not None and not holds_unapplied_edits(folder, record):
            countable[record.project].append((folder, record))
    for stored in countable.values():
        if len(stored) > most:
            stored.sort(key=lambda job: (not job[0].has("read"), job[1].finished_at))
            doomed += [job[0] for job in stored[:-most] if job[0].has("read")]
    return doomed
