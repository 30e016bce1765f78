"""The actor that owns one run: prepare, perform, conclude, store."""

import contextlib
import logging
from dataclasses import dataclass, replace
from typing import Any

import trio

from cic.actors.conclusion import as_failure, conclude
from cic.actors.mailbox import Gone, Mailbox, Message
from cic.actors.salvage import store_ending
from cic.actors.services import Services
from cic.actors.stage import JobStage
from cic.base.files import FileLock
from cic.base.tasks import in_thread
from cic.codex.build import find_codex
from cic.contract.common import Activity
from cic.contract.errors import Failure, store_failure
from cic.jobs import outcome
from cic.jobs.view import JobView
from cic.runs.work import Work
from cic.store.records import Record

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1  # Between processes only.
_RETRY_STORE_SECONDS = 2
# How long a process that is otherwise done stays, for the disk to take an unread result.
PATIENCE_SECONDS = 900


@dataclass(frozen=True)
class Watch(Message[JobView]):
    """Answered at the job's end, after `seconds`, or once its activity differs from `seen`."""

    seconds: float = 0
    seen: Activity | None = None


@dataclass(frozen=True)
class Stop(Message[None]):
    pass


@dataclass(frozen=True)
class LastOrders(Message[None]):
    """The front has gone. A foreground job stops; a background one only with `everything`."""

    everything: bool


@dataclass(frozen=True)
class GetResult(Message[dict[str, Any] | None]):
    pass


class JobActor:
    def __init__(
        self,
        services: Services,
        record: Record,
        lock: FileLock,
        work: Work[Any],
        effort: str | None,
    ) -> None:
        self.mailbox = Mailbox("JobActor")
        self._services, self._record, self._lock, self._work = services, record, lock, work
        self._folder = work.site.folder
        self._stage = JobStage(services, work, effort, self._note_change)
        self._scope = trio.CancelScope()
        self._born = trio.current_time()
        self._was_stopped = False
        self._accepted, self._changed, self._ended = trio.Event(), trio.Event(), trio.Event()
        self._retrying = trio.CancelScope()
        self._is_delivered = self._is_abandoned = False
        self._refusal: Failure | None = None
        self._record_is_stale = False
        self._result: dict[str, Any] | None = None
        self._warning: str | None = None

    async def run(self, slots: trio.CapacityLimiter) -> None:
        """If this raises, the freed lock tells the archive to fail the job and keep its edits."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.mailbox.serve, self._handle)
            nursery.start_soon(self._keep_in_touch, self._record)
            try:
                with self._lock:
                    failure = await self._attempt(slots)
                    # Bounded by git's timeouts: codex has been stopped by now.
                    with trio.CancelScope(shield=True):
                        await self._finish(failure)
                    if self._warning:
                        await self._store_when_possible()
            finally:
                self.mailbox.close()
                if not self._accepted.is_set():
                    self._refusal = Gone(self.mailbox.name)
                    self._accepted.set()
                await self._stage.return_tree()

    async def acceptance(self) -> JobView:
        """The reply to the job's own submission, once the snapshot is taken.

        It is no letter, since a job that is refused at once could end before one arrived.
        """
        await self._accepted.wait()
        if self._refusal:
            raise self._refusal
        return self._view()

    async def _handle(self, message: Message[Any]) -> object:
        match message:
            case Watch(seconds, seen):
                with trio.move_on_after(seconds):
                    while seconds and self._view().is_running and seen in (None, self._seen()):
                        await (self._changed if seen else self._ended).wait()
                if self._result is not None:
                    # The ending is being written, so another server may have reported it already.
                    await self._ended.wait()
                return self._view()
            case GetResult():
                self._is_delivered = True
                return self._result
            case Stop():
                self._stop()
            case LastOrders(everything):
                if everything or not self._record.background or self._is_delivered:
                    self._stop()
                    self._retrying.cancel()
                self._is_abandoned = True
        return None

    def _stop(self) -> None:
        self._was_stopped |= not self._scope.cancel_called
        self._scope.cancel()

    def _note_change(self) -> None:
        self._record_is_stale = True
        self._changed.set()
        self._changed = trio.Event()

    def _seen(self) -> Activity:
        return self._view().record.activity

    def _view(self) -> JobView:
        if self._ended.is_set():
            stored = JobView.stored(self._record, self._services.store.now())
            return replace(stored, warning=self._warning)
        if self._record_is_stale:
            self._record_is_stale = False
            stage = self._stage
            progress = {"events_seen": stage.events_seen, "last_event_at": stage.last_event_at}
            self._record = self._record.model_copy(update=progress | {"activity": stage.activity()})
        now = trio.current_time()
        return JobView(self._record, now - self._born, self._scope.deadline - now)

    async def _keep_in_touch(self, written: Record) -> None:
        """Other servers see this job through its record, and cancel it with a mark."""
        while True:
            with trio.move_on_after(POLL_SECONDS):
                await self._ended.wait()
            if self._ended.is_set():
                return
            with contextlib.suppress(OSError):  # A full disk must not stop paid work.
                if self._folder.has("cancel"):
                    self._stop()
                if self._result is None and self._view().record is not written:
                    self._folder.write_record(self._record)
                    written = self._record

    async def _attempt(self, slots: trio.CapacityLimiter) -> Failure | None:
        work, stage, store = self._work, self._stage, self._services.store
        thread = work.meta.session_id
        try:
            with self._scope, store.sole_use_of(thread) if thread else contextlib.nullcontext():
                await work.prepare()
                if work.needs_codex:
                    find_codex(self._services.settings.codex_bin)
                stage.enter("queued")
                self._accepted.set()
                if not work.needs_codex:
                    return None
                async with slots:
                    seconds = self._scope.relative_deadline = work.meta.timeout_seconds
                    deadline = {"deadline_at": store.now() + seconds}
                    self._record = self._record.model_copy(update=deadline)
                    stage.enter("starting")
                    await in_thread(self._folder.reserve_space)
                    await work.perform(stage)
                return next((run.failure for run in stage.runs if run.failure), None)
        except Exception as error:
            return as_failure(error)
        return outcome.cancelled() if self._was_stopped else outcome.timed_out(self._record)

    async def _finish(self, failure: Failure | None) -> None:
        if failure and not self._accepted.is_set():
            self._refusal, is_stranded = failure, False
            envelope = outcome.error_envelope(self._record, failure, None)
        else:
            envelope, is_stranded = await conclude(
                self._record, self._work, self._stage, failure, was_stopped=self._was_stopped
            )
        self._note_change()
        view, store = self._view(), self._services.store
        envelope["meta"]["elapsed_ms"] = self._work.meta.elapsed_ms = int(view.age * 1000)
        self._result = envelope
        record = outcome.finished(view.record, envelope, store.now(), stranded=is_stranded)
        if self._refusal and not self._was_stopped:  # Nothing was spent, so no job remains.
            with contextlib.suppress(OSError):
                await in_thread(store.delete, self._folder)
        else:
            await in_thread(self._store, record)
        self._record = record
        self._accepted.set()
        self._ended.set()
        self._note_change()

    def _store(self, record: Record) -> None:
        assert self._result
        try:
            self._folder.shed(*self._work.disposable)
            store_ending(self._services, self._folder, record, self._result)
            self._warning = None
        except OSError as error:
            self._warning = f"The result is not on disk yet. {store_failure(error)}"

    async def _store_when_possible(self) -> None:
        """Meanwhile the result is served from memory."""
        with self._retrying:
            while self._warning:
                if self._is_abandoned and self._retrying.deadline == float("inf"):
                    self._retrying.relative_deadline = PATIENCE_SECONDS
                await trio.sleep(_RETRY_STORE_SECONDS)
                await in_thread(self._store, self._record)
        if self._warning:
            await in_thread(self._store, self._record)
        if self._warning:
            log.error("job %s: %s", self._record.job_id, self._warning)
