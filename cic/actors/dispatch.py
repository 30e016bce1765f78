"""The actor that starts JobActors, and answers for a job wherever it lives."""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import trio

from cic.actors.job import GetOutcome, GetStatus, JobActor, MoveToBackground, Shutdown, Stop
from cic.actors.mailbox import Gone, Mailbox, Message
from cic.actors.services import Services
from cic.actors.worktree import TrimPool
from cic.base.files import FileLock
from cic.base.paths import project_root
from cic.base.processes import GRACE_SECONDS
from cic.base.tasks import in_thread, logging_errors
from cic.contract.common import Activity
from cic.contract.errors import Failure, store_failure
from cic.contract.outcome import Outcome
from cic.jobs.archive import Archive
from cic.jobs.env import JobEnv
from cic.jobs.spec import JobSpec, last_edits
from cic.jobs.state import JobView
from cic.runs.kind import RunKind
from cic.secrets.redact import sanitize
from cic.store.eviction import holds_unapplied_edits
from cic.store.folder import not_found
from cic.store.records import Record

log = logging.getLogger(__name__)

MAX_WAITING = 128
_CANCEL_WAIT_SECONDS = GRACE_SECONDS + 10


@dataclass(frozen=True)
class Submit(Message[JobView]):
    """Answered once the job has its snapshot."""

    kind: type[RunKind[Any]]
    spec: JobSpec


@dataclass(frozen=True)
class GetJob(Message[JobView]):
    """As `GetStatus`. A consumed job that still holds a patch is found only `for_its_patch`."""

    job_id: str
    seconds: float = 0
    seen: Activity | None = None
    for_its_patch: bool = False


@dataclass(frozen=True)
class Cancel(Message[JobView]):
    job_id: str


@dataclass(frozen=True)
class Detach(Message[JobView]):
    """Let a foreground job of this process run on as a background job."""

    job_id: str


@dataclass(frozen=True)
class Fetch(Message[Outcome]):
    """Get the outcome of a job that has ended, and mark it as read."""

    record: Record


@dataclass(frozen=True)
class Consume(Message[None]):
    """Forget the job. Files that hold something not yet delivered stay until they expire."""

    record: Record
    is_delivered_whole: bool


@dataclass(frozen=True)
class ListJobs(Message[list[JobView]]):
    pass


class DispatchActor:
    def __init__(self, services: Services, jobs: trio.Nursery) -> None:
        self._services, self._store, self._nursery = services, services.store, jobs
        self._archive = Archive(services.store, services.pool, services.settings)
        self._limiter = trio.CapacityLimiter(services.settings.max_parallel)
        self._live: dict[str, Mailbox] = {}
        self._is_closed = self._is_cleaning = self._needs_cleanup = False

    async def handle(self, message: Message[object]) -> object:
        match message:
            case GetJob():
                return await self._get(message)
            case Submit(kind, spec):
                return await self._submit(kind, spec)
            case Cancel(job_id):
                return await self._cancel(job_id)
            case Detach(job_id):
                await self._ask_job(job_id, MoveToBackground())
                return await self._get(GetJob(job_id))
            case Fetch(record):
                return await self._fetch(record)
            case Consume(record, is_delivered_whole):
                await self._consume(record, is_delivered_whole)
                return None
            case ListJobs():
                return await self._list()
            case Shutdown():
                self._is_closed = True
                for job_id in list(self._live):
                    await self._ask_job(job_id, message)
                return None
        raise TypeError(message)

    async def _ask_job[R](self, job_id: str, message: Message[R]) -> R | None:
        """Ask the job's actor. Returns None if no actor of this process owns the job."""
        with contextlib.suppress(Gone):
            if mailbox := self._live.get(job_id):
                return await mailbox.ask(message)
        return None

    def _full_id(self, job_id: str) -> str:
        return job_id if job_id in self._live else self._store.find(job_id).job_id

    async def _submit(self, kind: type[RunKind[Any]], spec: JobSpec) -> JobView:
        settings, store, job_id = self._services.settings, self._store, str(spec.meta.job_id)
        if self._is_closed:
            raise Failure("job_cancelled", "cic is shutting down.")
        if len(self._live) >= settings.max_parallel + MAX_WAITING:
            text = f"{MAX_WAITING} jobs are already waiting for a slot."
            raise Failure("too_many_jobs", text, retry_after_ms=10_000)
        edits_from = last_edits(store, spec.follows) if spec.follows else None
        env = JobEnv(settings, store.folder(job_id), Path(spec.meta.cwd), edits_from)
        return (await self._spawn(self._nursery, spec, kind(spec.request, env))).first_view

    async def _spawn(
        self,
        nursery: trio.Nursery,
        spec: JobSpec,
        run: RunKind[Any],
        parent: str | None = None,
        rivals: Sequence[str] = (),
    ) -> JobActor:
        settings, store, job_id = self._services.settings, self._store, str(spec.meta.job_id)
        env, edits_from = run.env, run.env.edits_from
        title = run.title or (spec.follows.title if spec.follows else "")
        record = Record(
            job_id=job_id,
            kind=run.tool,
            title=" ".join(sanitize(title, 80).split()),
            project=str(project_root(env.cwd)),
            background=spec.background,
            detail=spec.request.detail,
            edits_from=edits_from.job_id if edits_from else None,
            prompt_sent=False,
            attempt_of=parent,
            rivals=[*rivals],
            meta=spec.meta,
            started_at=store.now(),
            ttl_seconds=settings.job_ttl,
        )
        unsent = store.folder(spec.follows.job_id).read_corrections() if spec.follows else {}
        job = JobActor(self._services, self._limiter, spec, run, record, self._spawn)
        try:
            lock = store.publish(record, spec.arguments, unsent.values())
        except OSError as error:
            raise store_failure(error) from error
        self._live[job_id] = job.mailbox
        try:
            await nursery.start(self._supervise, job_id, job, lock)
        except trio.Cancelled:  # Nobody will learn its id.
            with trio.CancelScope(shield=True):
                await self._ask_job(job_id, Stop())
            raise
        return job

    async def _supervise(
        self, job_id: str, job: JobActor, lock: FileLock, task_status: trio.TaskStatus[None]
    ) -> None:
        refusal = None
        try:
            with logging_errors(f"the actor of job {job_id}"):
                refusal = await job.run(lock, task_status)
        finally:
            del self._live[job_id]
        if refusal:
            raise refusal
        # Run one cleanup at a time. If jobs end meanwhile, run once more.
        self._needs_cleanup = True
        while self._needs_cleanup and not self._is_cleaning:
            self._needs_cleanup, self._is_cleaning = False, True
            try:
                with logging_errors("cleaning up the store"):
                    await self._clean_up()
            finally:
                self._is_cleaning = False

    async def _clean_up(self) -> list[Record]:
        records = await self._archive.recover_and_evict()
        with logging_errors("trimming the pool"):
            await self._services.worktrees.ask(TrimPool())
        return records

    async def _get(self, wanted: GetJob) -> JobView:
        job_id = self._full_id(wanted.job_id)
        view = await self._ask_job(job_id, GetStatus(wanted.seconds, wanted.seen))
        folder = self._store.folder(job_id)
        view = view or await self._archive.watch(folder, wanted.seconds, wanted.seen)
        if not (view.is_running or wanted.for_its_patch) and folder.has("consumed"):
            raise not_found()
        return view

    async def _cancel(self, given: str) -> JobView:
        job_id = self._full_id(given)
        with trio.move_on_after(_CANCEL_WAIT_SECONDS):
            if job_id in self._live:
                await self._ask_job(job_id, Stop())
                return await self._get(GetJob(job_id, _CANCEL_WAIT_SECONDS))
            await self._archive.cancel(self._store.folder(job_id))
        return await self._get(GetJob(job_id))

    async def _fetch(self, record: Record) -> Outcome:
        folder = self._store.folder(record.job_id)
        outcome = await self._ask_job(record.job_id, GetOutcome())
        outcome = outcome or await self._archive.outcome(folder, record)
        for job_id in (record.job_id, *record.attempts):
            self._store.folder(job_id).try_mark("read")
        return outcome

    async def _consume(self, record: Record, is_delivered_whole: bool) -> None:
        folder = self._store.folder(record.job_id)
        is_spent = is_delivered_whole and not holds_unapplied_edits(folder, record)
        if not (is_spent and await in_thread(self._store.delete_if_free, folder)):
            folder.try_mark("consumed")

    async def _list(self) -> list[JobView]:
        now, views = self._store.now(), []
        for record in await self._clean_up():
            own = await self._ask_job(record.job_id, GetStatus())
            views.append(own or JobView.stored(record, now))
        return sorted(views, key=lambda view: view.record.started_at, reverse=True)
