"""Jobs that no actor of this process owns: finished, another server's, or orphaned."""

import contextlib
import logging
from typing import Any

import trio

from cic.actors import outcome
from cic.actors.job import POLL_SECONDS
from cic.actors.services import Services
from cic.actors.view import JobView
from cic.actors.worktree import TrimPool
from cic.base.files import remove
from cic.base.tasks import in_thread
from cic.contract.common import Activity, Meta
from cic.contract.errors import Failure
from cic.contract.results import Delegate
from cic.store.eviction import Stored, is_expired, to_evict
from cic.store.folder import JobFolder, not_found
from cic.store.records import Record
from cic.tiers.edits import store_edits

log = logging.getLogger(__name__)

_DAMAGED = "job_damaged"


class Archive:
    """Holds no state: the store is the truth."""

    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store

    async def look(self, folder: JobFolder) -> JobView:
        record = await self._settled(folder, folder.read_record())
        if is_expired(record, self._store.now()):
            raise not_found()
        return JobView.stored(record, self._store.now())

    async def watch(self, folder: JobFolder, seconds: float, seen: Activity | None) -> JobView:
        view = await self.look(folder)
        with trio.move_on_after(seconds):
            while view.is_running and seen in (None, view.record.activity):
                await trio.sleep(POLL_SECONDS)
                with trio.CancelScope(shield=True):  # A short wait must not starve a salvage.
                    view = await self.look(folder)
        return view

    async def survey(self) -> list[Stored]:
        """Every job worth listing, once orphans are settled and the excess is evicted."""
        stored = await in_thread(lambda: [*filter(None, map(self._read, self._store.folders()))])
        for position, (folder, record) in enumerate(stored):
            if record.state == "running":
                with contextlib.suppress(Failure):
                    stored[position] = (folder, await self._settled(folder, record))
        kept = await in_thread(self._evict, stored)
        with contextlib.suppress(Failure):
            await self._services.worktrees.ask(TrimPool())
        return kept

    def _read(self, folder: JobFolder) -> Stored | None:
        try:
            return folder, folder.read_record()
        except Failure as failure:
            with contextlib.suppress(OSError):
                if failure.error.code == _DAMAGED:
                    return folder, self._stand_in(folder)
            return None

    def _stand_in(self, folder: JobFolder) -> Record:
        changed_at = min(max(0, folder.path.stat().st_mtime), self._store.now())
        return Record(
            job_id=folder.job_id,
            kind="unknown",
            title="damaged record",
            project="",
            background=True,
            detail="summary",
            meta=Meta(cwd="", isolation="inherit", timeout_seconds=0),
            state="failed",
            started_at=changed_at,
            finished_at=changed_at,
            ttl_seconds=self._services.settings.job_ttl,
            error_code=_DAMAGED,
            has_edits=True,  # For all we know: only its TTL evicts it.
        )

    def _evict(self, stored: list[Stored]) -> list[Stored]:
        gone = set()
        for folder in to_evict(stored, self._services.settings.job_max_count, self._store.now()):
            with contextlib.suppress(OSError):
                if not folder.is_from_another_release() and (lock := folder.try_lock()):
                    with lock:
                        self._store.delete(folder)
                    gone.add(folder)
        self._store.clear_litter()
        return [job for job in stored if job[0] not in gone and not job[0].has("consumed")]

    async def _settled(self, folder: JobFolder, record: Record) -> Record:
        """The record, after finishing for an owner that died or could not store its edits."""
        if record.state != "running" and not record.edits_stranded:
            return record
        with contextlib.suppress(OSError):  # On a store we cannot write, report what it says.
            if lock := folder.try_lock():
                with lock:
                    record = folder.read_record()
                    if record.state == "running" or record.edits_stranded:
                        record = await self._salvage(folder, record)
        return record

    async def _salvage(self, folder: JobFolder, record: Record) -> Record:
        pool = self._services.pool
        scratch = pool.reserved_by(folder.path)
        envelope: dict[str, Any] | None = None
        with contextlib.suppress(Failure):
            envelope = folder.read_result()
        failure = Failure("job_failed", "The process that ran this job died.")
        kept, is_stranded = Delegate(tool=record.kind, summary="", meta=record.meta), False
        if scratch and not (envelope and (envelope["ok"] or "patch" in envelope)):
            try:
                edits = await store_edits(folder, scratch, self._services.settings, partial=True)
                if edits:
                    edits.describe_in(kept)
            except (Failure, OSError) as error:
                log.warning("job %s: cannot store its edits yet: %s", folder.job_id, error)
                failure.error.message += f" The edits are kept in {scratch.tree}."
                is_stranded = True
        salvaged = outcome.error_envelope(record, failure, kept)
        if envelope and not is_stranded and not envelope["ok"]:
            envelope["error"]["message"] += " They are now in patch." if kept.patch else ""
        envelope = salvaged | envelope if envelope and not envelope["ok"] else envelope or salvaged
        record = outcome.finished(record, envelope, self._store.now(), stranded=is_stranded)
        folder.write_result(envelope)
        if scratch and not is_stranded:
            pool.let_go(scratch)
        folder.write_record(record)
        await in_thread(remove, folder.path / "tmp")
        with contextlib.suppress(Failure):
            await self._services.worktrees.ask(TrimPool())
        return record
