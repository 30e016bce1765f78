"""The actor that owns one run: prepare, perform, conclude, store."""

import contextlib
import logging
from dataclasses import dataclass, replace
from typing import Any

import trio

from cic.actors import outcome
from cic.actors.mailbox import Mailbox, Message
from cic.actors.services import Services
from cic.actors.stage import JobStage
from cic.actors.view import JobView
from cic.base.files import FileLock, remove
from cic.base.tasks import in_thread
from cic.codex.build import find_codex
from cic.contract.common import Activity
from cic.contract.errors import Failure, store_failure
from cic.contract.results import Answer
from cic.store.records import Record
from cic.tiers.work import Work

log = logging.getLogger(__name__)

POLL_SECONDS = 0.1  # Between processes only.
_RETRY_STORE_SECONDS = 2


@dataclass(frozen=True)
class AwaitAcceptance(Message[JobView]):
    """Answered once the snapshot is taken; raises if the request was refused."""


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
    """The front has gone. A foreground job stops; a background one runs on."""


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
        self._front_gone = trio.Event()
        self._refusal: Failure | None = None
        self._record_is_stale = False
        self._result: dict[str, Any] | None = None
        self._warning: str | None = None

    async def run(self, slots: trio.CapacityLimiter) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self.mailbox.serve, self._handle)
            nursery.start_soon(self._keep_in_touch)
            with self._lock, contextlib.ExitStack() as thread:
                failure = await self._attempt(slots, thread)
                thread.close()
                # Bounded by git's timeouts: codex has been stopped by now.
                with trio.CancelScope(shield=True):
                    await (self._finish if self._accepted.is_set() else self._refuse)(failure)
            self.mailbox.close()
            await self._stage.return_tree()

    async def _handle(self, message: Message[Any]) -> object:
        match message:
            case Watch(seconds, seen):
                with trio.move_on_after(seconds):
                    while seconds and self._view().is_running and seen in (None, self._seen()):
                        await (self._changed if seen else self._ended).wait()
                return self._view()
            case AwaitAcceptance():
                await self._accepted.wait()
                if self._refusal:
                    raise self._refusal
                return self._view()
            case GetResult():
                return self._result if self._ended.is_set() else None
            case Stop():
                self._stop()
            case LastOrders():
                self._front_gone.set()
                if not self._record.background:
                    self._stop()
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

    async def _keep_in_touch(self) -> None:
        """Other servers see this job through its record, and cancel it with a mark."""
        written = self._record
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

    async def _attempt(
        self, slots: trio.CapacityLimiter, thread: contextlib.ExitStack
    ) -> Failure | None:
        work, stage, store = self._work, self._stage, self._services.store
        try:
            with self._scope:
                if work.meta.session_id:
                    thread.enter_context(store.sole_use_of(work.meta.session_id))
                await work.prepare()
                if work.needs_codex:
                    find_codex(self._services.settings.codex_bin)
                stage.enter("queued")
                self._accepted.set()
                if not work.needs_codex:
                    return None
                async with slots:
                    seconds = work.meta.timeout_seconds
                    self._scope.relative_deadline = seconds
                    deadline = {"deadline_at": store.now() + seconds}
                    self._record = self._record.model_copy(update=deadline)
                    stage.enter("starting")
                    await work.perform(stage)
                return next((run.failure for run in stage.runs if run.failure), None)
        except Exception as error:
            return _as_failure(error)
        return outcome.cancelled() if self._was_stopped else outcome.timed_out(self._record)

    async def _refuse(self, failure: Failure | None) -> None:
        """Nothing was spent and no id given out, so no job remains."""
        await in_thread(self._services.store.delete, self._folder)
        self._refusal = failure
        self._accepted.set()
        self._result = outcome.error_envelope(self._record, failure or outcome.cancelled(), None)
        self._end(outcome.finished(self._record, self._result, self._services.store.now()))

    async def _finish(self, failure: Failure | None) -> None:
        work, stage = self._work, self._stage
        await stage.settle_accounts()
        answered = any(run.transcript.completed for run in stage.runs)
        if answered and (work.is_whole(stage) or not self._was_stopped):
            failure = None  # The result itself says which pass or check is missing.
        is_stranded = False
        try:
            answer = await work.conclude(stage)
            failure = failure or work.objection()
        except Exception as error:
            said = "\n\n".join(work.clean(run.transcript.answer) for run in stage.runs)
            answer = Answer(tool=work.tool, summary=said, meta=work.meta)
            failure, is_stranded = _as_failure(error), stage.held is not None
            if stage.held:
                failure.error.message += f" The edits are kept in {stage.held.scratch.tree}."
        work.meta.elapsed_ms = int(self._view().age * 1000)
        if failure:
            failure.error.message = work.clean(failure.error.message)
        envelope = (
            outcome.error_envelope(self._record, failure, answer) if failure else answer.envelope()
        )
        await self._store(envelope, is_stranded)

    async def _store(self, envelope: dict[str, Any], is_stranded: bool) -> None:
        """A result that the disk refuses is served from memory until the disk takes it."""
        self._result = envelope
        record = outcome.finished(
            self._record, envelope, self._services.store.now(), stranded=is_stranded
        )

        def write() -> None:
            for name in ("tmp", "schema.json", *self._work.disposable):
                remove(self._folder.path / name)
            self._folder.write_result(envelope)
            if self._stage.held and not is_stranded:
                self._services.pool.let_go(self._stage.held.scratch)
            self._folder.write_record(record)

        while True:
            is_last_try = self._front_gone.is_set()
            try:
                await in_thread(write)
                self._warning = None
            except OSError as error:
                self._warning = f"The result is not on disk yet. {store_failure(error)}"
            self._end(record)
            if not self._warning:
                return None
            if is_last_try:
                return log.error("job %s: %s", record.job_id, self._warning)
            with trio.move_on_after(_RETRY_STORE_SECONDS):
                await self._front_gone.wait()

    def _end(self, record: Record) -> None:
        self._record = record
        self._ended.set()
        self._note_change()


def _as_failure(error: Exception) -> Failure:
    """The one place that decides what an exception means for a job."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, OSError):
        return store_failure(error)
    log.error("a job crashed", exc_info=error)
    return Failure("job_failed", f"cic crashed while running the job ({type(error).__name__}).")
