"""A task done in a scratch tree and returned as a patch."""

import contextlib
import shutil
from dataclasses import replace
from functools import partial

import trio

from cic.base.tasks import in_thread, logging_errors, race
from cic.contract.common import Meta, Verification
from cic.contract.errors import Failure
from cic.contract.requests import DelegateRequest
from cic.contract.results import Delegate as DelegateResult
from cic.git.shadow import Shadow
from cic.jobs.baseline import Baseline
from cic.jobs.context import JobContext
from cic.jobs.edits import Edits, reopen, store_edits
from cic.jobs.env import JobEnv
from cic.jobs.live_edits import changed_paths
from cic.jobs.moves import MoveTracker
from cic.jobs.state import Completion
from cic.jobs.thread import CONTINUE, Thread
from cic.runs.delegate.altered_tests import altered_tests
from cic.runs.delegate.begin import begin
from cic.runs.delegate.plan import plan_start
from cic.runs.delegate.reverts import notes_on_reverts
from cic.runs.delegate.verify import Verifier, describe_failure
from cic.runs.kind import RunKind
from cic.runs.prompts import delegate_prompt
from cic.runs.review.handover import findings_to_fix
from cic.scratch.start import Start

_RECOUNT_SECONDS = 1.0


class Delegate(RunKind[DelegateRequest]):
    tool = "codex_delegate"
    tier = "propose"
    sandbox = "workspace-write"
    _start: Start
    _commit: str
    _baseline: Baseline

    def __init__(self, request: DelegateRequest, env: JobEnv) -> None:
        super().__init__(request, env)
        self._facts: list[str] = []
        self._edits: Edits | None = None
        self._is_saved = False
        self._moves: MoveTracker | None = None
        self._verifier: Verifier | None = None
        self._check: Verification | None = None
        self.altered_tests: list[str] = []

    @property
    def title(self) -> str | None:
        return self.request.task

    async def prepare(self) -> None:
        start = self._start = await plan_start(self.request.task, self.request.untracked, self.env)
        if self.request.follow_up:
            self._facts.append("This copy is new: use it, not paths from earlier in this thread.")
        self._commit, self._baseline = await begin(start, self.env, self._facts, self.notes)
        await in_thread(self._recall_failed_check)
        self._facts += await in_thread(findings_to_fix, self.env, self.request.follow_up)

    async def start_like(self, other: Delegate) -> None:
        """Prepare with a copy of the snapshot that `other` has taken."""
        theirs, own = other._start.shadow, self.env.folder.shadow
        await in_thread(shutil.copytree, theirs.path, own)
        shadow = Shadow.open(own, theirs.root, theirs.git.timeout, theirs.filters)
        self._start, self._commit = replace(other._start, shadow=shadow), other._commit
        self._baseline = other._baseline.replace()
        self._baseline.save(self.env.folder)

    def _recall_failed_check(self) -> None:
        """Tell Codex how the earlier round's `verify` failed, since it ran after Codex's turn."""
        with contextlib.suppress(Failure):
            check = self.env.edits_from.read_result().verification if self.env.edits_from else None
            if check and check.exit_code is not None and not check.passed:
                self._facts.append(f"\n\n{describe_failure(check)}")

    async def perform(self, job: JobContext) -> None:
        request, env = self.request, self.env
        self._moves = MoveTracker(env.folder, self._start.repository)
        copy = await job.open_sandbox(self._start, self._commit, self._baseline.revises)
        thread = job.new_thread(copy, None)
        if request.verify:
            start = replace(self._start, could_download=bool(env.settings.allow_hosts))
            self._verifier = Verifier(request.verify, request.max_repairs, start)
        verifier = self._verifier
        prompt = delegate_prompt(request.task or CONTINUE, self._facts, request.verify)
        await self._edit(job, thread, prompt)
        while thread.completed:
            repair = None
            if verifier:
                await self._save(job, final=True)
                assert self._edits
                repair = await verifier.after_turn(job, copy, self._result_tree(), self._edits)
            if not (repair or job.is_corrected()):
                break
            reopen(env.folder)
            self._is_saved, thread.phase = False, "repairing" if repair else "working"
            await self._edit(job, thread, repair or "")

    def _result_tree(self) -> str:
        stored = Baseline.load(self.env.folder)
        return (stored and stored.result) or self._baseline.tree

    async def _edit(self, job: JobContext, thread: Thread, prompt: str = "") -> None:
        async def checkpoint() -> None:
            with logging_errors("saving a waiting job's edits"):  # The tree still has them.
                await self._save(job, final=False)

        turn = partial(job.run_turn, thread, prompt, checkpoint)
        await race(turn, partial(self._count_edits, job, thread))

    async def _count_edits(self, job: JobContext, thread: Thread) -> None:
        """Recount the changed files after each burst of events, for the job's activity."""
        progress, counted, pause = job.progress, 0, _RECOUNT_SECONDS
        folder, settings = self.env.folder, self.env.settings
        while True:
            await trio.sleep(pause)
            if counted != progress.events_seen:
                counted, started = progress.events_seen, trio.current_time()
                with contextlib.suppress(Failure, OSError):  # It is only for display.
                    paths = await changed_paths(folder, thread.copy.scratch, settings)
                    progress.files_changed = len(paths)
                    progress.on_change()
                pause = max(_RECOUNT_SECONDS, 20 * (trio.current_time() - started))

    async def _save(self, job: JobContext, *, final: bool) -> None:
        """Store the patch. After a `final` one, nothing that is written in the tree counts."""
        if self._is_saved or not job.threads:
            return
        thread, folder, settings = job.threads[0], self.env.folder, self.env.settings
        job.progress.enter("saving")
        if self._moves:
            self._moves.catch_up()
        with trio.CancelScope(shield=True):  # Bounded by git's timeouts.
            self._edits = await store_edits(
                folder, thread.copy.scratch, settings, partial=not thread.completed, final=final
            )
        self._is_saved = final
        job.progress.files_changed = self._edits.summary.files_changed if self._edits else 0

    def completion(self, job: JobContext) -> Completion:
        done = super().completion(job)
        is_unchecked = self._verifier and not (self._check and self._check.exit_code is not None)
        return Completion.PART if done is Completion.ALL and is_unchecked else done

    def describe(self, meta: Meta) -> Meta:
        return self._edits.describe(meta) if self._edits else meta

    async def conclude(self, job: JobContext) -> DelegateResult:
        with self._moves or contextlib.nullcontext():
            await self._save(job, final=True)
        thread = next(iter(job.threads), None)
        result = DelegateResult(
            **self.answer_fields(job, await self.parse(job, thread)),
            untracked_included=self._start.untracked,
            left_out=[*self._start.left_out, *(thread.copy.launch.left_out if thread else ())],
        )
        tree, base = self._result_tree(), self._baseline.tree
        if tree != base:
            shadow = self._start.shadow
            git = shadow.over(shadow.path, shadow.path / "index").git  # The project may be gone.
            try:
                self.altered_tests = await altered_tests(git, base, tree, self.request.verify)
                result.notes += await notes_on_reverts(git, self._start, tree)
            except Failure as failure:
                result.notes.append(f"The patch was not searched for altered tests. {failure}")
        if self._verifier and thread and thread.has_answered:
            check = self._check = self._verifier.report(tree, self.altered_tests)
            result.verification = check
            result.notes += self._verifier.notes
            if check.exit_code is None:
                result.notes.append("verify did not finish, so the patch is unverified.")
        if not self.request.verify:
            if self.request.max_repairs:
                result.notes.append("max_repairs had no effect, since there is no verify.")
            if names := ", ".join(self.altered_tests[:10]):
                result.notes.append(f"The patch alters existing tests, such as in {names}.")
        return self._edits.added_to(result) if self._edits else result
