"""The actor that owns one job: prepare, perform, conclude, store."""

import contextlib
import logging
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import trio

from cic.actors.copies import Copies
from cic.actors.mailbox import Mailbox, Message
from cic.actors.rate_limit import GetRateLimit, RecordQuota, WaitForQuota
from cic.actors.services import Services
from cic.actors.status import GetSentEffort
from cic.base.files import FileLock
from cic.base.tasks import in_thread, logging_errors
from cic.codex.account import current_account
from cic.codex.build import find_codex
from cic.codex.run import Run
from cic.contract.common import Activity, Meta, RateLimit
from cic.contract.errors import Failure, store_failure
from cic.contract.outcome import Outcome
from cic.jobs.archive import POLL_SECONDS
from cic.jobs.child import Child, Ending
from cic.jobs.context import JobContext
from cic.jobs.corrections import undelivered_notes
from cic.jobs.recovery import plain_answer, store_ending
from cic.jobs.slots import Slots
from cic.jobs.spec import JobSpec, refuse_if_superseded
from cic.jobs.state import JobView, State, finished, winning_failure
from cic.jobs.thread import Copy
from cic.runs.kind import RunKind
from cic.sandbox.images import check_images
from cic.scratch.start import FolderStart
from cic.store.records import Record

log = logging.getLogger(__name__)

_RETRY_STORE_SECONDS = 2
# How long a process that is otherwise done stays, for the disk to take an unread result.
PATIENCE_SECONDS = 900


@dataclass(frozen=True)
class GetStatus(Message[JobView]):
    """Answered at the job's end, after `seconds`, or once its activity differs from `seen`."""

    seconds: float = 0
    seen: Activity | None = None


@dataclass(frozen=True)
class GetOutcome(Message[Outcome | None]):
    pass


@dataclass(frozen=True)
class Stop(Message[None]):
    pass


@dataclass(frozen=True)
class MoveToBackground(Message[None]):
    pass


@dataclass(frozen=True)
class Shutdown(Message[None]):
    """The front has gone. Foreground jobs stop; background ones only with `everything`."""

    everything: bool = False


# Starts a job in a nursery, given its spec and run, its parent's id and its rivals' ids.
Spawn = Callable[[trio.Nursery, JobSpec, RunKind[Any], str, list[str]], Awaitable["JobActor"]]


class JobActor:
    _nursery: trio.Nursery
    # The job at the moment that it counted as started.
    first_view: JobView

    def __init__(
        self,
        services: Services,
        limiter: trio.CapacityLimiter,
        spec: JobSpec,
        run: RunKind[Any],
        record: Record,
        spawn: Spawn,
    ) -> None:
        self.mailbox = Mailbox("JobActor")
        self._services, self._run, self._record = services, run, record
        self._folder = run.env.folder
        self._slots = Slots(limiter, spec.meta.timeout_seconds)
        self._job = JobContext(spec, run.env, self._slots, self)
        self._state, self._born = State.PREPARING, trio.current_time()
        self._account = current_account()
        text = "\n".join(value for value in spec.arguments.values() if isinstance(value, str))
        self._images = spec.arguments.get("images") or ()
        self._copies = Copies(
            services, self._folder.path, spec.meta.isolation, spec.roots, text, self._images
        )
        self._spawn, self._children = spawn, list[JobActor]()
        self._cancelled: Failure | None = None
        self._ending: Ending | None = None
        self._changed, self._closing = trio.Event(), trio.Event()
        self._is_record_stale = False
        self._store_warning: str | None = None
        self._retrying_store = trio.CancelScope()
        self._was_read = self._is_front_gone = False

    async def run(self, lock: FileLock, task_status: trio.TaskStatus[None]) -> Failure | None:
        """Run the job, which counts as started once it has its snapshot.

        Returns the refusal of a job that never got that far. If this raises, the freed lock tells
        the archive to recover the job.
        """
        log.info("job %s started: %s in %s", self._folder.job_id, self._run.tool, self._run.env.cwd)
        async with trio.open_nursery() as nursery:
            self._nursery = nursery
            nursery.start_soon(self.mailbox.serve, self._handle)
            nursery.start_soon(self._sync_with_store)
            try:
                with lock:
                    stop: Failure | None = _cancelled()
                    try:
                        stop = await self._perform(task_status)
                    finally:
                        refusal = stop if self._state is State.PREPARING else None
                        # Bounded by git's timeouts: codex has been stopped by now.
                        with trio.CancelScope(shield=True):
                            await self._finish(stop)
                    await self._retry_store()
            finally:
                self._closing.set()
                self.mailbox.close()
                for child in self._children:
                    child.stop()
                self._enter(State.ENDED)  # Even after a crash, since a parent may be waiting.
                await self._copies.aclose()
        return refusal

    async def _handle(self, message: Message[Any]) -> object:
        match message:
            case GetStatus(seconds, seen):
                if seconds:
                    await self._wait_for_news(seconds, seen)
                # Another server may have read the ending already, so do not answer "running".
                while self._state is State.STORING:
                    await self._changed.wait()
                return self._view()
            case GetOutcome():
                self._was_read = True
                return self._ending.outcome if self._ending else None
            case Stop():
                self.stop()
            case MoveToBackground():
                self._job.is_background = True
                self._share_state()
            case Shutdown(everything):
                if everything or not self._job.is_background or self._was_read:
                    self.stop()
                    self._retrying_store.cancel()
                self._is_front_gone = True
        return None

    async def _wait_for_news(self, seconds: float, seen: Activity | None) -> None:
        with trio.move_on_after(seconds):
            while self._state is not State.ENDED and (
                not seen or seen == self._view().record.activity
            ):
                await self._changed.wait()

    def stop(self) -> None:
        if not self._slots.scope.cancel_called:  # Otherwise the deadline came first.
            self._cancelled = _cancelled()
        self._slots.scope.cancel()

    def _enter(self, state: State) -> None:
        self._state = state
        self.on_change()

    def now(self) -> float:
        return self._services.store.now()

    def on_change(self) -> None:
        self._is_record_stale = True
        self._changed.set()
        self._changed = trio.Event()

    def _view(self) -> JobView:
        if self._state is State.ENDED:
            return JobView.stored(self._record, self.now(), self._store_warning)
        job, now = self._job, trio.current_time()
        left = self._slots.scope.deadline - now
        if self._is_record_stale:
            self._is_record_stale = False
            self._record = self._record.replace(
                meta=self._run.describe(job.meta()),
                background=job.is_background,
                prompt_sent=job.prompt_sent,
                attempts=[child.record.job_id for child in self._children],
                deadline_at=self.now() + left if left < math.inf else None,
                activity=job.progress.activity(),
                events_seen=job.progress.events_seen,
                last_event_at=job.progress.last_event_at,
            )
        return JobView(self._record, now - self._born, left)

    async def _sync_with_store(self) -> None:
        """Publish the record for other servers, and pick up their cancels and corrections."""
        written = self._record
        while True:
            with trio.move_on_after(POLL_SECONDS):
                await self._closing.wait()
            if self._closing.is_set():
                return
            # A full disk must not stop paid work.
            with logging_errors("syncing a job with the store"), contextlib.suppress(OSError):
                if self._folder.has("cancel"):
                    self.stop()
                self._job.corrections.collect()
                if self._view().record is not written:
                    self._folder.write_record(self._record)
                    written = self._record

    async def _perform(self, task_status: trio.TaskStatus[None]) -> Failure | None:
        """Do the work. Returns the cancel, deadline or error that cut it short."""
        run, job, store = self._run, self._job, self._services.store
        try:
            with self._slots.scope, contextlib.ExitStack() as stack:
                stack.callback(self._slots.release_idle)
                if follows := job.spec.follows:
                    stack.enter_context(store.sole_use_of(str(follows.meta.session_id)))
                    await in_thread(refuse_if_superseded, store, follows)
                if self._images:
                    await in_thread(check_images, self._images, run.env.cwd, run.env.settings)
                await run.prepare()
                if run.needs_codex:
                    find_codex(self._services.settings.codex_bin)
                job.progress.enter("queued")
                self._enter(State.RUNNING)
                self.first_view = self._view()
                task_status.started()
                if run.needs_codex:
                    if run.takes_a_slot:
                        async with self._slots.take(self.on_change):
                            job.progress.enter("starting")
                    await in_thread(self._folder.reserve_space)
                    await run.perform(job)
                return None
        except Exception as error:
            return self._as_failure(error)
        message = f"The run was stopped at its deadline of {job.spec.meta.timeout_seconds} s."
        return self._cancelled or Failure(
            "job_timeout" if job.is_background else "timeout", message
        )

    async def _finish(self, stop: Failure | None) -> None:
        is_refused = self._state is State.PREPARING and stop and stop.error.code != "job_cancelled"
        self._ending = await self._conclude(stop)
        self.on_change()
        record = finished(self._view().record, self._ending.outcome, self.now())
        self._closing.set()
        self._enter(State.STORING)
        try:
            if is_refused:  # Nothing was spent, so no job remains.
                with contextlib.suppress(OSError):
                    await in_thread(self._services.store.delete, self._folder)
            else:
                await in_thread(self._store, record)
        finally:
            self._record = record
            self._enter(State.ENDED)
        ending = record.error_code or record.state
        log.info("job %s ended after %d ms: %s", record.job_id, record.meta.elapsed_ms, ending)

    async def _conclude(self, stop: Failure | None) -> Ending:
        run, job, saving, done = self._run, self._job, None, None
        if self._state is State.RUNNING:
            try:
                done = await run.conclude(job)
            except Exception as error:
                saving = self._as_failure(error)
        if not done:
            said = [thread.answer for thread in job.threads]
            done = await in_thread(plain_answer, self._record, said, job.clean)
            done.notes = run.notes
        turn = next((thread.failure for thread in job.threads if thread.failure), None)
        failure = winning_failure(
            run.completion(job), stop=stop, turn=turn, answer=run.answer_error, saving=saving
        )
        if stop and not failure and not self._cancelled:
            done.notes.append(job.clean(stop.error.message))
        done.notes += undelivered_notes(self._folder)
        meta = run.describe(job.meta())
        done.meta = meta.replace(
            reasoning_effort=await self._sent_effort(meta),
            rate_limit=await self._record_quota(job.runs) or meta.rate_limit,
            elapsed_ms=int((trio.current_time() - self._born) * 1000),
        )
        if not failure:
            return Ending(Outcome(done), done, None)
        failure.error.message = job.clean(failure.error.message)
        outcome = Outcome.failed(failure, done, background=job.is_background)
        if saving and self._copies.leases and run.tier == "propose":
            outcome = replace(outcome, stranded_in=self._copies.leases[0].scratch.tree)
        return Ending(outcome, done, failure)

    def _as_failure(self, error: Exception) -> Failure:
        if isinstance(error, Failure):
            return error
        if isinstance(error, OSError):
            return self._services.store.failure_for(error)
        log.error("job %s crashed", self._folder.job_id, exc_info=error)
        return Failure("job_failed", f"cic crashed while running the job ({type(error).__name__}).")

    def _store(self, record: Record) -> None:
        assert self._ending
        outcome = self._ending.outcome
        try:
            self._folder.shed(*self._run.disposable)
            if outcome.stranded_in:  # A full disk may have refused them so far.
                self._job.save_answers()
            store_ending(self._services.pool, self._folder, record, outcome)
            self._store_warning = None
        except OSError as error:
            self._store_warning = f"The result is not on disk yet. {store_failure(error)}"

    async def _retry_store(self) -> None:
        """Keep trying to store a result that the disk refused, and serve it from memory."""
        store = partial(in_thread, self._store, self._record)
        with self._retrying_store as retrying:
            while self._store_warning:
                if self._is_front_gone and retrying.deadline == math.inf:
                    retrying.relative_deadline = PATIENCE_SECONDS
                await trio.sleep(_RETRY_STORE_SECONDS)
                await store()
        if self._store_warning:
            await store()
        if self._store_warning:
            log.error("job %s: %s", self._folder.job_id, self._store_warning)

    async def open_copy(self, start: FolderStart, commit: str | None, tree: str | None) -> Copy:
        return await self._copies.open(start, commit, tree)

    def check_copy(
        self, start: FolderStart, tree: str | None
    ) -> contextlib.AbstractAsyncContextManager[Copy]:
        return self._copies.for_check(start, tree)

    def foreign_copy(
        self, used: Copy, start: FolderStart, commit: str
    ) -> contextlib.AbstractAsyncContextManager[Copy]:
        return self._copies.foreign(used, start, commit)

    async def start_child(self, run: RunKind[Any], rivals: list[str]) -> Child:
        own = self._job.spec
        meta = own.meta.replace(job_id=run.env.folder.job_id)
        arguments = {name: value for name, value in own.arguments.items() if name != "attempts"}
        spec = replace(own, request=run.request, meta=meta, arguments=arguments)
        with trio.CancelScope(shield=True):  # A child that has started must be known here.
            child = await self._spawn(self._nursery, spec, run, self._folder.job_id, rivals)
        self._children.append(child)
        self._share_state()
        return child

    def _share_state(self) -> None:
        for child in self._children:
            child._job.is_background = self._job.is_background
            child._is_front_gone = self._is_front_gone
            child.on_change()
        self.on_change()

    @property
    def record(self) -> Record:
        return self._view().record

    @property
    def is_running(self) -> bool:
        return self._state is not State.ENDED

    async def wait_for_change(self) -> None:
        await self._changed.wait()

    async def ending(self) -> Ending | None:
        while self.is_running:
            await self.wait_for_change()
        return self._ending

    async def _sent_effort(self, meta: Meta) -> str | None:
        if self._job.runs and self._job.copies:
            question = GetSentEffort(
                self._job.copies[0].launch.build, meta.model, meta.reasoning_effort
            )
            with contextlib.suppress(Failure):  # It must not cost the result.
                return await self._services.status.ask(question)
        return meta.reasoning_effort

    async def wait_for_quota(self, run: Run, until: float) -> None:
        await self._record_quota([run])
        await self._services.rate_limit.ask(WaitForQuota(until))
        self._account = current_account()

    async def _record_quota(self, runs: list[Run]) -> RateLimit | None:
        """Tell the RateLimitActor the newest quota that these runs saw, and report it."""
        quota = max((run.quota for run in runs if run.quota), key=lambda q: q.as_of, default=None)
        report = quota.report(self.now()).replace(source="current_run") if quota else None
        with trio.move_on_after(1), contextlib.suppress(Failure):  # Advice must not hold up work.
            if quota:
                await self._services.rate_limit.ask(RecordQuota(self._account, quota))
            elif runs:
                report = await self._services.rate_limit.ask(GetRateLimit())
        return report


def _cancelled() -> Failure:
    return Failure("job_cancelled", "The job was cancelled.")
