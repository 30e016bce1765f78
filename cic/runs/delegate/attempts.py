"""Several attempts at one task, each a job of its own, of which the best is returned."""

import uuid
from dataclasses import dataclass, replace
from functools import partial, reduce

from cic.base.tasks import race, together
from cic.contract.common import Attempt, Meta, Usage
from cic.contract.errors import Failure
from cic.contract.requests import DelegateRequest
from cic.contract.results import Delegate as DelegateResult
from cic.jobs.child import Child, Ending
from cic.jobs.context import JobContext
from cic.jobs.env import JobEnv
from cic.jobs.state import Completion
from cic.runs.delegate.run import Delegate
from cic.runs.kind import RunKind
from cic.store.folder import SHADOW, JobFolder


class _Rival(Delegate):
    """A delegate that starts from the snapshot that `original` took."""

    def __init__(self, original: Delegate, folder: JobFolder, number: int) -> None:
        request = original.request
        super().__init__(request.replace(attempts=1), replace(original.env, folder=folder))
        self._original, self._title = original, f"[{number}/{request.attempts}] {request.task}"

    @property
    def title(self) -> str:
        return self._title

    async def prepare(self) -> None:
        await self.start_like(self._original)


@dataclass
class _Entry:
    number: int
    run: _Rival
    child: Child
    missed_a_correction: bool = False

    def rank(self, ending: Ending) -> tuple[object, ...]:
        """Give a key by which the best sorts first."""
        patch, check = ending.outcome.patch, ending.outcome.verification
        size = ending.done.meta.context_summary
        return (
            not patch,  # Or the attempt that did nothing would win, as the smallest.
            self.missed_a_correction,
            not (check and check.passed),
            bool(self.run.altered_tests),
            bool(ending.failure),
            (size.lines_added + size.lines_removed, patch.bytes) if patch and size else (0, 0),
        )


class Attempts(RunKind[DelegateRequest]):
    tool, tier, sandbox = Delegate.tool, Delegate.tier, Delegate.sandbox
    takes_a_slot = False

    def __init__(self, request: DelegateRequest, env: JobEnv) -> None:
        super().__init__(request, env)
        self.disposable = (SHADOW, env.folder.baseline_path.name)
        self._original = Delegate(request, env)
        self._entries: list[_Entry] = []
        self._ranked: list[Ending] = []
        self._have_all_ended = False

    @property
    def title(self) -> str | None:
        return self.request.task

    async def prepare(self) -> None:
        if self.request.follow_up:
            message = "A follow-up continues one thread, so it cannot make several attempts."
            raise Failure("invalid_arguments", message, field="attempts")
        await self._original.prepare()

    async def perform(self, job: JobContext) -> None:
        ids = [uuid.uuid4().hex for _ in range(self.request.attempts)]
        for number, job_id in enumerate(ids, 1):
            run = _Rival(self._original, self.env.folder.sibling(job_id), number)
            try:
                child = await job.start_child(run, [other for other in ids if other != job_id])
            except Failure as failure:
                self.notes.append(f"Attempt {number} could not start. {failure}")
                if number == len(ids) and not self._entries:
                    raise
            else:
                self._entries.append(_Entry(number, run, child))
                job.progress.notice(f"Attempt {number} is job {job_id}.")
        follow_all = (partial(self._follow, job, entry) for entry in self._entries)
        await race(partial(together, *follow_all), partial(self._pass_on_corrections, job))
        self._have_all_ended = True
        job.corrections.close()

    async def _follow(self, job: JobContext, entry: _Entry) -> None:
        """Show the attempts' phases as this job's activity, until this attempt ends."""
        while entry.child.is_running:
            self._show_phases(job)
            await entry.child.wait_for_change()
        self._show_phases(job)
        job.progress.notice(f"Attempt {entry.number}: {entry.child.record.headline}")

    def _show_phases(self, job: JobContext) -> None:
        records = {entry.number: entry.child.record for entry in self._entries}
        phases = (f"attempt {n} {record.activity.phase}" for n, record in records.items())
        if events := sum(one.events_seen for one in records.values()) - job.progress.events_seen:
            job.progress.count_events(events)
        job.progress.enter("working", ", ".join(phases))

    async def _pass_on_corrections(self, job: JobContext) -> None:
        passed_on = 0
        while True:
            await job.corrections.wait_past(passed_on)
            text, passed_on = job.corrections.texts[passed_on], passed_on + 1
            for entry in self._entries:
                if entry.child.is_running and entry.run.env.folder.add_correction(text):
                    job.corrections.mark_delivered(passed_on)
                elif not entry.missed_a_correction:
                    entry.missed_a_correction = True
                    self.notes.append(f"Attempt {entry.number} had ended before a correction came.")

    def completion(self, job: JobContext) -> Completion:
        return Completion.ALL if self._have_all_ended else Completion.NONE

    def describe(self, meta: Meta) -> Meta:
        """Report the best attempt's facts, and what all of them used."""
        if not self._ranked:
            return meta
        metas = [ending.done.meta for ending in self._ranked]
        usages = [one.usage for one in metas if one.usage]
        return metas[0].replace(
            job_id=meta.job_id,
            usage=reduce(Usage.plus, usages) if usages else None,
            commands_run=sum(one.commands_run or 0 for one in metas),
        )

    async def conclude(self, job: JobContext) -> DelegateResult:
        for entry in self._entries:
            entry.child.stop()
        ended = [(one, ending) for one in self._entries if (ending := await one.child.ending())]
        self._ranked = [ending for _, ending in sorted(ended, key=lambda at: at[0].rank(at[1]))]
        if not self._ranked:
            self.answer_error = Failure("job_failed", "No attempt gave a result.")
            return DelegateResult(tool=self.tool, summary="", notes=self.notes, meta=job.meta())
        best = self._ranked[0]
        self.answer_error = best.failure
        attempts = [
            Attempt(job_id=str(ending.done.meta.job_id), headline=ending.outcome.headline)
            for ending in self._ranked
        ]
        notes = [*best.done.notes, *self.notes]
        return DelegateResult(**dict(best.done)).replace(attempts=attempts, notes=notes)
