"""Jobs that no actor of this process owns: finished, another server's, or orphaned."""

import contextlib
from typing import Any

import trio

from cic.actors.job import POLL_SECONDS
from cic.actors.salvage import result_left, salvage
from cic.actors.services import Services
from cic.actors.worktree import TrimPool
from cic.base.tasks import in_thread
from cic.contract.common import Activity, Meta
from cic.contract.errors import Failure
from cic.jobs import outcome
from cic.jobs.view import JobView
from cic.store.eviction import Stored, is_expired, to_evict
from cic.store.folder import JobFolder, not_found
from cic.store.records import Record

_DAMAGED = "job_damaged"


class Archive:
    """Holds no state: the store is the truth."""

    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store

    async def look(self, folder: JobFolder) -> JobView:
        record = folder.read_record()
        if is_expired(record, self._store.now()):
            raise not_found()
        if _is_unsettled(record):
            record = await self._settled(folder, record)
        return JobView.stored(record, self._store.now())

    async def watch(self, folder: JobFolder, seconds: float, seen: Activity | None) -> JobView:
        view = await self.look(folder)
        with trio.move_on_after(seconds):
            while view.is_running and seen in (None, view.record.activity):
                await trio.sleep(POLL_SECONDS)
                view = await self.look(folder)
        return view

    async def cancel(self, folder: JobFolder) -> None:
        """Returns once the owner has let go. Needs no readable record."""
        with contextlib.suppress(FileNotFoundError):
            if folder.is_locked():
                folder.mark("cancel")
        while folder.is_locked():
            await trio.sleep(POLL_SECONDS / 4)

    async def result(self, folder: JobFolder, record: Record) -> dict[str, Any]:
        if record.state == "failed":  # Perhaps on a store that cannot be told so.
            return await in_thread(result_left, self._services, folder, record)
        return await in_thread(folder.read_result)

    async def survey(self) -> list[Stored]:
        """Each job worth listing, in outline, once orphans are settled and the excess evicted."""
        stored = []
        for folder, record in await in_thread(self._read_all):
            try:
                is_running = record.state == "running"
                stored.append(
                    (folder, await self._settled(folder, record) if is_running else record)
                )
            except Failure as failure:
                stored += self._in_place_of(folder, failure)
        kept = await in_thread(self._evict, stored)
        await self._trim_pool()
        return kept

    def _read_all(self) -> list[Stored]:
        # Most of a record's memory, and of no use to a list or to eviction.
        stored, shed = [], {"meta": _no_meta(), "activity": Activity()}
        for folder in self._store.folders():
            try:
                stored.append((folder, folder.read_record().model_copy(update=shed)))
            except Failure as failure:
                stored += self._in_place_of(folder, failure)
        return stored

    def _in_place_of(self, folder: JobFolder, failure: Failure) -> list[Stored]:
        """A damaged job is listed as such; one that has just gone is not listed."""
        with contextlib.suppress(OSError):
            if failure.error.code == _DAMAGED:
                return [(folder, self._stand_in(folder))]
        return []

    def _stand_in(self, folder: JobFolder) -> Record:
        changed_at = min(max(0, folder.path.stat().st_mtime), self._store.now())
        return Record(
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
            ttl_seconds=self._services.settings.job_ttl,
            error_code=_DAMAGED,
            has_edits=True,  # For all we know: only its TTL evicts it.
        )

    def _evict(self, stored: list[Stored]) -> list[Stored]:
        gone, now = set(), self._store.now()
        for folder in to_evict(stored, self._services.settings.job_max_count, now):
            if not folder.is_from_another_release() and self._store.delete_if_free(folder):
                gone.add(folder)
        self._store.clear_litter()
        return [
            (folder, record)
            for folder, record in stored
            if not (folder in gone or is_expired(record, now) or folder.has("consumed"))
        ]

    async def _settled(self, folder: JobFolder, record: Record) -> Record:
        """The record, after finishing for an owner that died or could not store its edits."""
        try:
            if lock := folder.try_lock():
                # Bounded by git's timeouts. A git killed halfway would leave its index locked.
                with lock, trio.CancelScope(shield=True):
                    record = folder.read_record()
                    if _is_unsettled(record):
                        record = await salvage(self._services, folder, record)
                        await self._trim_pool()
        except OSError:  # The store cannot be written, but the caller can be told the truth.
            if not folder.is_locked() and (record := folder.read_record()).state == "running":
                envelope = await in_thread(result_left, self._services, folder, record)
                is_stranded = bool(self._services.pool.reserved_by(folder.path))
                return outcome.finished(record, envelope, self._store.now(), stranded=is_stranded)
        return record

    async def _trim_pool(self) -> None:
        with contextlib.suppress(Failure):
            await self._services.worktrees.ask(TrimPool())


def _no_meta() -> Meta:
    return Meta(cwd="", isolation="inherit", timeout_seconds=0)


def _is_unsettled(record: Record) -> bool:
    return record.state == "running" or record.edits_stranded
