"""Jobs that no actor of this process owns: finished, another server's, or orphaned."""

import contextlib
import logging

import trio

from cic.base.tasks import in_thread, logging_errors
from cic.config import Settings
from cic.contract.common import Activity, Meta
from cic.contract.errors import Failure
from cic.contract.outcome import Outcome
from cic.jobs.bulk import shed_bulk
from cic.jobs.recovery import outcome_on_disk, recover
from cic.jobs.state import JobView, finished
from cic.scratch.pool import Pool
from cic.store.eviction import Stored, is_expired, to_evict
from cic.store.folder import JobFolder, not_found
from cic.store.records import Record
from cic.store.store import Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1  # Between processes only.


class Archive:
    """Answers for jobs from the store alone, and keeps no state."""

    def __init__(self, store: Store, pool: Pool, settings: Settings) -> None:
        self._store, self._pool, self._settings = store, pool, settings

    async def watch(self, folder: JobFolder, seconds: float, seen: Activity | None) -> JobView:
        view = await self._view(folder)
        with trio.move_on_after(seconds):
            while view.is_running and seen in (None, view.record.activity):
                await trio.sleep(POLL_SECONDS)
                view = await self._view(folder)
        return view

    async def _view(self, folder: JobFolder) -> JobView:
        record = folder.read_record()
        if is_expired(record, self._store.now()):
            raise not_found()
        if _needs_recovery(record):
            record = await self._recovered(folder, record)
        return JobView.stored(record, self._store.now())

    async def cancel(self, folder: JobFolder) -> None:
        """Ask the job's owner to stop it, and wait until it has. Needs no readable record."""
        with contextlib.suppress(FileNotFoundError):
            if folder.is_locked():
                folder.mark("cancel")
        while folder.is_locked():
            await trio.sleep(POLL_SECONDS / 4)

    async def outcome(self, folder: JobFolder, record: Record) -> Outcome:
        if record.state == "failed" or record.edits_stranded:
            return await in_thread(outcome_on_disk, self._pool, folder, record)
        return await in_thread(folder.read_result)

    async def recover_and_evict(self) -> list[Record]:
        """Recover orphans, delete what is expired or in excess, and return the other records."""
        stored = []
        for folder, record in await in_thread(self._read_all):
            try:
                is_running = record.state == "running"
                stored.append(
                    (folder, await self._recovered(folder, record) if is_running else record)
                )
            except Exception as error:
                stored += self._damaged(folder, error)
        kept = await in_thread(self._evict, stored)
        for folder, record in kept:
            with logging_errors(f"shrinking job {folder.job_id}"):
                await shed_bulk(folder, record, self._settings, self._store.now())
        return await in_thread(lambda: [one for at, one in kept if not at.has("consumed")])

    def _read_all(self) -> list[Stored]:
        """Drop meta and past activity to save memory; listing and eviction do not read them."""
        stored, meta, activity = [], _no_meta(), Activity()
        for folder in self._store.folders():
            try:
                record = folder.read_record()
                is_running = record.state == "running"
                stored.append(
                    (folder, record if is_running else record.replace(meta=meta, activity=activity))
                )
            except Exception as error:
                stored += self._damaged(folder, error)
        return stored

    def _damaged(self, folder: JobFolder, error: Exception) -> list[Stored]:
        """Make a record that lists an unreadable job as damaged, unless the job has just gone."""
        if not isinstance(error, Failure):
            log.error("job %s cannot be read", folder.job_id, exc_info=error)
        try:
            changed_at = min(max(0, folder.path.stat().st_mtime), self._store.now())
        except OSError:
            return []
        record = Record(
            job_id=folder.job_id,
            kind="unknown",
            title="damaged record",
            project="",
            background=True,
            detail="summary",
            meta=_no_meta(),
            state="failed",
            started_at=changed_at,
            finished_at=changed_at,
            ttl_seconds=self._settings.job_ttl,
            error_code="job_damaged",
            has_edits=True,  # It may have some, so it stays until it is discarded.
        )
        return [(folder, record)]

    def _evict(self, stored: list[Stored]) -> list[Stored]:
        gone, now = set(), self._store.now()
        for folder in to_evict(stored, self._settings.job_max_count, now):
            if not folder.is_from_another_release() and self._store.delete_if_free(folder):
                gone.add(folder)
        self._store.clear_litter()
        return [
            (folder, record)
            for folder, record in stored
            if not (folder in gone or is_expired(record, now))
        ]

    async def _recovered(self, folder: JobFolder, record: Record) -> Record:
        """Return the record, after finishing for an owner that died or could not store edits."""
        now = self._store.now()
        try:
            if lock := folder.try_lock():
                # Bounded by git's timeouts. A git killed halfway would leave its index locked.
                with lock, trio.CancelScope(shield=True):
                    if _needs_recovery(record := folder.read_record()):
                        record = await recover(self._pool, self._settings, folder, record, now)
        except OSError:  # The store cannot be written, but the caller can be told the truth.
            if not folder.is_locked() and (record := folder.read_record()).state == "running":
                outcome = await in_thread(outcome_on_disk, self._pool, folder, record)
                return finished(record, outcome, now)
        return record


def _no_meta() -> Meta:
    return Meta(cwd="", isolation="inherit", timeout_seconds=0)


def _needs_recovery(record: Record) -> bool:
    return record.state == "running" or record.edits_stranded
