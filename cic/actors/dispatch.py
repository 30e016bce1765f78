"""The actor that starts JobActors, and answers for a job wherever it lives."""

import contextlib
import logging
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import trio

from cic.actors.archive import Archive
from cic.actors.job import GetResult, JobActor, LastOrders, Stop, Watch
from cic.actors.mailbox import Gone, Mailbox, Message
from cic.actors.services import Services
from cic.base.paths import project_root
from cic.base.processes import GRACE_SECONDS
from cic.base.tasks import in_thread
from cic.codex.rollout import THREAD_ID
from cic.contract.common import Activity, Meta
from cic.contract.errors import Failure
from cic.contract.requests import RunRequest
from cic.jobs.view import JobView
from cic.runs.delegate.edits import Baseline
from cic.runs.work import Site, Work
from cic.secrets.redact import sanitize
from cic.store.eviction import holds_unapplied_edits
from cic.store.folder import JobFolder, not_found
from cic.store.records import Record

log = logging.getLogger(__name__)
R = TypeVar("R")

MAX_WAITING = 128
_CANCEL_WAIT_SECONDS = GRACE_SECONDS + 10


@dataclass(frozen=True)
class Submit(Message[JobView]):
    tier: type[Work[Any]]
    request: RunRequest
    meta: Meta
    background: bool
    follows: Record | None = None
    roots: Sequence[Path] = ()


@dataclass(frozen=True)
class Look(Message[JobView]):
    """As `Watch`. A consumed job that still holds a patch is found only `for_its_patch`."""

    job_id: str
    seconds: float = 0
    seen: Activity | None = None
    for_its_patch: bool = False


@dataclass(frozen=True)
class Cancel(Message[JobView]):
    job_id: str


@dataclass(frozen=True)
class Fetch(Message[dict[str, Any]]):
    """The stored result of a job that has ended."""

    record: Record


@dataclass(frozen=True)
class Consume(Message[None]):
    """Forget the job. Files that hold something not yet delivered stay until they expire."""

    record: Record
    is_delivered_whole: bool


@dataclass(frozen=True)
class ListJobs(Message[list[JobView]]):
    pass


@dataclass(frozen=True)
class Close(Message[None]):
    """The front has gone. With `everything`, background jobs stop too."""

    everything: bool = False


@dataclass
class Workshop:
    """What must outlive a restart of the DispatchActor."""

    nursery: trio.Nursery
    slots: trio.CapacityLimiter
    live: dict[str, Mailbox] = field(default_factory=dict)
    is_closed: bool = False
    tidying_wanted: bool = False
    is_tidying: bool = False


class DispatchActor:
    def __init__(self, services: Services, workshop: Workshop) -> None:
        self._services, self._store, self._workshop = services, services.store, workshop
        self._archive = Archive(services)

    async def handle(self, message: Message[object]) -> object:
        match message:
            case Look():
                return await self._look(message)
            case Submit():
                return await self._submit(message)
            case Cancel(job_id):
                return await self._cancel(job_id)
            case Fetch(record):
                return await self._fetch(record)
            case Consume(record, is_delivered_whole):
                return await self._consume(record, is_delivered_whole)
            case ListJobs():
                return await self._list()
            case Close(everything):
                self._workshop.is_closed = True
                for job_id in list(self._workshop.live):
                    await self._ask_job(job_id, LastOrders(everything))
                return None
        raise TypeError(message)

    async def _ask_job(self, job_id: str, message: Message[R]) -> R | None:
        """None unless an actor of this process still owns the job."""
        with contextlib.suppress(Gone):
            if mailbox := self._workshop.live.get(job_id):
                return await mailbox.ask(message)
        return None

    def _full_id(self, job_id: str) -> str:
        return job_id if job_id in self._workshop.live else self._store.find(job_id).job_id

    async def _submit(self, message: Submit) -> JobView:
        settings, workshop = self._services.settings, self._workshop
        if workshop.is_closed:
            raise Failure("job_cancelled", "cic is shutting down.")
        if len(workshop.live) >= settings.max_parallel + MAX_WAITING:
            text = f"{MAX_WAITING} jobs are already waiting for a slot."
            raise Failure("too_many_jobs", text, retry_after_ms=10_000)
        request, meta, follows = (
            message.request,
            message.meta.model_copy(deep=True),
            message.follows,
        )
        meta.job_id = uuid.uuid4().hex
        if follows:
            meta.session_id = follows.meta.session_id
            if not THREAD_ID.fullmatch(meta.session_id or ""):
                raise Failure("follow_up_unavailable", "That job never started a Codex thread.")
        folder = self._store.folder(meta.job_id)
        site = Site(settings, folder, meta, self._last_edits(follows), message.roots)
        work = message.tier(request, site)
        record = Record(
            job_id=meta.job_id,
            kind=work.tool,
            title=" ".join(sanitize(work.title, 80).split()),
            project=str(project_root(site.cwd)),
            background=message.background,
            detail=request.detail,
            edits_from=site.follows.job_id if site.follows else None,
            meta=meta,
            started_at=self._store.now(),
            ttl_seconds=settings.job_ttl,
        )
        lock = self._store.publish(record)
        effort = request.reasoning_effort or settings.reasoning_effort
        job = JobActor(self._services, record, lock, work, effort)
        workshop.live[record.job_id] = job.mailbox
        workshop.nursery.start_soon(self._attend, record.job_id, job)
        try:
            return await job.acceptance()
        except trio.Cancelled:  # Nobody will learn its id.
            with trio.CancelScope(shield=True):
                await self._ask_job(record.job_id, Stop())
            raise

    def _last_edits(self, record: Record | None) -> JobFolder | None:
        """The newest job in a chain of follow-ups that got as far as editing."""
        for job_id in filter(None, (record.job_id, record.edits_from) if record else ()):
            folder = self._store.folder(job_id)
            if (baseline := Baseline.load(folder)) and baseline.result:
                return folder
        return None

    async def _attend(self, job_id: str, job: JobActor) -> None:
        workshop = self._workshop
        try:
            await job.run(workshop.slots)
        except Exception:
            log.exception("the actor of job %s crashed", job_id)
        finally:
            del workshop.live[job_id]
        # However many jobs end during one survey, one more covers them.
        workshop.tidying_wanted = True
        while workshop.tidying_wanted and not workshop.is_tidying:
            workshop.tidying_wanted, workshop.is_tidying = False, True
            try:
                await self._archive.survey()
            except Exception:
                log.exception("tidying the store failed")
            finally:
                workshop.is_tidying = False

    async def _look(self, look: Look) -> JobView:
        job_id = self._full_id(look.job_id)
        view = await self._ask_job(job_id, Watch(look.seconds, look.seen))
        folder = self._store.folder(job_id)
        view = view or await self._archive.watch(folder, look.seconds, look.seen)
        if not (view.is_running or look.for_its_patch) and folder.has("consumed"):
            raise not_found()
        return view

    async def _cancel(self, given: str) -> JobView:
        job_id = self._full_id(given)
        with trio.move_on_after(_CANCEL_WAIT_SECONDS):
            if job_id in self._workshop.live:
                await self._ask_job(job_id, Stop())
                return await self._look(Look(job_id, _CANCEL_WAIT_SECONDS))
            await self._archive.cancel(self._store.folder(job_id))
        return await self._look(Look(job_id))

    async def _fetch(self, record: Record) -> dict[str, Any]:
        folder = self._store.folder(record.job_id)
        envelope = await self._ask_job(record.job_id, GetResult())
        envelope = envelope or await self._archive.result(folder, record)
        folder.try_mark("read")
        return envelope

    async def _consume(self, record: Record, is_delivered_whole: bool) -> None:
        folder = self._store.folder(record.job_id)
        is_spent = is_delivered_whole and not holds_unapplied_edits(folder, record)
        if not (is_spent and await in_thread(self._store.delete_if_free, folder)):
            folder.try_mark("consumed")

    async def _list(self) -> list[JobView]:
        now, views = self._store.now(), []
        for _, record in await self._archive.survey():
            own = await self._ask_job(record.job_id, Watch())
            views.append(own or JobView.stored(record, now))
        return sorted(views, key=lambda view: view.record.started_at, reverse=True)
