"""A structured review, in one pass or several, and the check of its findings."""

import contextlib
from dataclasses import dataclass
from functools import partial

from cic.base.tasks import in_thread, together
from cic.codex.answers import ParsedAnswer
from cic.contract.common import Confirmation, Meta, ReviewFinding
from cic.contract.errors import Failure
from cic.contract.requests import ReviewRequest, ReviewTarget
from cic.contract.results import DryRun
from cic.contract.results import Review as ReviewResult
from cic.contract.review import EarlierFinding
from cic.jobs.context import JobContext
from cic.jobs.env import JobEnv
from cic.jobs.state import Completion
from cic.jobs.thread import Copy, Thread
from cic.runs.kind import RunKind
from cic.runs.review import answers
from cic.runs.review.answers import PassAnswer
from cic.runs.review.confirm import WORTH_CONFIRMING, Confirmer
from cic.runs.review.copies import before_and_after, reviewed_tree
from cic.runs.review.history import PastReview, is_stale, last_review
from cic.runs.review.locations import locate, unlocated
from cic.runs.review.plan import DIFF_FILE, ReviewPlan, plan_review
from cic.runs.review.prompts import review_schema
from cic.runs.review.target import ON_DISK, name_of
from cic.scratch.start import FolderStart, Start, freeze_folder
from cic.store.folder import COPY_SHADOW, SHADOW, JobFolder

_HOLDS = (
    "Your copy holds the reviewed version of the files, wherever git's HEAD points. Secret files, "
    "submodules, .codex and .agents/skills are the user's own.\n\n"
)
_DIFFERS = (
    "The files that you can read may differ from the reviewed version, so go by the diff, and by "
    "`git show {}:PATH` where that works.\n\n"
)


@dataclass
class _Draft:
    """What the passes gave, before any finding is confirmed."""

    answer: ParsedAnswer
    findings: list[ReviewFinding]
    earlier: list[EarlierFinding]
    ids_used: int
    notes: list[str]
    is_readable: bool


class Review(RunKind[ReviewRequest]):
    tool = "codex_review_changes"
    # The shadow's objects stay: a follow-up is shown what has changed since.
    disposable = (COPY_SHADOW, f"{SHADOW}/{DIFF_FILE}", f"{SHADOW}/index", f"{SHADOW}/modules")
    _plan: ReviewPlan | None = None
    _past: PastReview | None = None
    _draft: _Draft | None = None
    _start: FolderStart
    # What Codex's copy holds, where there is a snapshot to make one from.
    _tree: str | None = None

    def __init__(self, request: ReviewRequest, env: JobEnv) -> None:
        super().__init__(request, env)
        self._passes: list[Thread] = []

    @property
    def title(self) -> str:
        return name_of(self.request, self.env.cwd)

    async def prepare(self) -> None:
        request, env = self.request, self.env
        git_dir = env.folder.path / COPY_SHADOW
        self._past = await in_thread(last_review, env, request.follow_up)
        plan, self._start = await together(
            lambda: plan_review(request, env, self._past),
            lambda: freeze_folder(env.cwd, git_dir, env.settings, request.untracked),
        )
        self._plan = plan
        self.notes += plan.notes
        if plan.prompts and isinstance(self._start, Start):
            self._tree = await reviewed_tree(self._start, plan)

    @property
    def needs_codex(self) -> bool:
        return bool(self._plan and self._plan.prompts)

    @property
    def _earlier(self) -> list[ReviewFinding]:
        return self._past.outstanding if self._past else []

    async def perform(self, job: JobContext) -> None:
        assert self._plan
        plan, copy = self._plan, await job.open_sandbox(self._start, None, self._tree)
        copy.launch.default_model = copy.launch.review_model
        is_copied = bool(self._tree and copy.scratch.manifest.stat().st_size)
        if is_copied or plan.target.scope not in ON_DISK:
            copy.launch.brief += _HOLDS if is_copied else _DIFFERS.format(plan.tree)
        for number in range(len(plan.prompts)):
            schema = review_schema(is_follow_up=bool(self._earlier) and not number)
            self._passes.append(job.new_thread(copy, schema))
        turns = zip(self._passes, plan.prompts, strict=True)
        await together(*(partial(job.run_turn, *turn) for turn in turns))
        await job.answer_corrections()
        if self.request.confirm:
            await self._confirm(job, copy, is_copied=is_copied)

    async def _confirm(self, job: JobContext, copy: Copy, *, is_copied: bool) -> None:
        assert self._plan
        self._draft = await self._gather(job)
        findings = [one for one in self._draft.findings if one.severity in WORTH_CONFIRMING]
        if not findings:
            return
        for finding in findings:
            finding.confirmation = Confirmation(status="unconfirmed", reason="It was not checked.")
        start, notes = self._start, self._draft.notes
        if not (is_copied and self._tree and isinstance(start, Start)):
            notes.append("No finding was checked, since the reviewed code could not be copied.")
            return
        notes.append(stopped := "The check of the findings did not finish.")
        try:
            commits = await before_and_after(start, self._plan, self._tree)
            open_copy = partial(job.foreign_sandbox, copy, start)
            confirmer = Confirmer(job, open_copy, *commits, bool(start.snapshot.submodules))
            context = self.request.extra_context
            room = self.env.settings.max_input_bytes - len((context or "").encode())
            await confirmer.confirm(findings, context, room * 9 // 10)
            notes.remove(stopped)
        except Failure as failure:
            notes[-1] = f"{stopped} {job.clean(failure.error.message)}"

    def completion(self, job: JobContext) -> Completion:
        """Count the passes alone: a check that fails or is cancelled leaves the review whole."""
        return Completion.of([thread.completed for thread in self._passes])

    def describe(self, meta: Meta) -> Meta:
        return self._plan.describe(meta) if self._plan else meta

    async def _gather(self, job: JobContext) -> _Draft:
        """Read and merge the passes' answers, and give each finding its place and its id."""
        assert self._plan
        plan, notes = self._plan, list(self.notes)
        given: list[PassAnswer] = await together(
            *(partial(in_thread, PassAnswer.parse, one.answer, job.clean) for one in self._passes)
        )
        usable = []
        for number, one in enumerate(plan.division.passes):
            thread = self._passes[number] if self._passes else None
            answer = given[number].parsed if thread and thread.has_answered else None
            if answer and answer.form in ("object", "prose"):
                usable.append(given[number])
                if thread and thread.completed:
                    continue
                answer = None  # Its findings stand, but it did not finish with a correction.
            plan.division.omitted |= dict.fromkeys(one.files, "pass_failed")
            notes.append(f"Pass {number + 1} gave no review. {job.clean(_cause(thread, answer))}")
        if given and not usable:
            is_json = any(one.parsed.form == "other_json" for one in given)
            code = "schema_violation" if is_json else "invalid_json"
            self.answer_error = Failure(code, "Codex's answer is empty, or JSON but no object.")

        merged = answers.merge([one.parsed for one in usable or given])
        if any(one.parsed.form == "prose" for one in usable):
            notes.append("Codex answered in prose, not JSON; its text is in summary.")
        findings = unlocated(merged.findings)
        try:
            await locate(findings, plan, self.env.cwd)
        except Failure as failure:  # The findings were paid for.
            notes.append(f"Locations could not be checked. {failure.error.message}")
        used = answers.assign_ids(findings, self._earlier, self._past.ids_used if self._past else 0)
        said = (item for one in usable for item in one.earlier)
        earlier = answers.earlier_statuses(self._earlier, said, findings)
        has_judged = not merged.flaws and all(one.parsed.verdict != "unknown" for one in given)
        return _Draft(merged, findings, earlier, used, notes, has_judged)

    async def conclude(self, job: JobContext) -> ReviewResult:
        assert self._plan
        plan, draft = self._plan, self._draft or await self._gather(job)
        answer, coverage = draft.answer, await in_thread(plan.division.coverage)
        if not plan.prompts:
            what = "No change could be shown to Codex" if coverage.omitted else "Nothing to review"
            answer.summary = f"{what}, so no model was called."
        findings = sorted(draft.findings, key=lambda one: not answers.is_reproduced(one))
        verdict, doubt = answers.settle(
            answer, findings, draft.earlier, is_covered=coverage.complete
        )
        notes = [*draft.notes, *filter(None, [doubt, *answer.flaws])]
        stale = False
        if any(thread.has_answered for thread in self._passes):
            stale = await self._remember(draft, findings, notes)
        fields = self.answer_fields(job, answer)
        fields.update(findings=findings, notes=notes)
        return ReviewResult(
            **fields,
            verdict=verdict,
            confidence=answer.confidence,
            reviewed=plan.reviewed,
            stale=stale,
            answer_complete=draft.is_readable,
            earlier_findings=draft.earlier,
            coverage=coverage,
            untracked_included=plan.untracked,
        )

    async def _remember(
        self, draft: _Draft, findings: list[ReviewFinding], notes: list[str]
    ) -> bool:
        """Store what a follow-up needs, and say whether the target has changed meanwhile."""
        assert self._plan
        env, plan = self.env, self._plan
        settled = {one.id for one in draft.earlier if one.status == "fixed"}
        settled |= {one.id for one in findings}
        outstanding = [*findings, *(one for one in self._earlier if one.id not in settled)]
        arguments = self.request.model_dump(
            include={*ReviewTarget.model_fields} - {"extra_context"}
        )
        arguments["untracked"] = self.request.untracked or env.settings.untracked
        past = PastReview(
            job_id=env.folder.job_id,
            cwd=str(env.cwd),
            request=ReviewTarget(**arguments),
            reviewed=plan.reviewed,
            is_whole=draft.is_readable and all(thread.completed for thread in self._passes),
            outstanding=[one.replace(excerpt=None) for one in answers.worst_first(outstanding)],
            ids_used=draft.ids_used,
        )
        with contextlib.suppress(OSError):  # A full disk must not cost the findings.
            await in_thread(past.save, env.folder)
        try:
            return await is_stale(past, JobEnv(env.settings, JobFolder(env.folder.temp), env.cwd))
        except Failure, OSError:
            notes.append("cic could not tell whether the code has changed, so it counts as stale.")
            return True


def _cause(thread: Thread | None, answer: ParsedAnswer | None) -> str:
    if answer:
        return f"Its answer was: {answer.text}" if answer.text else "Its answer was empty."
    return thread.failure.error.message if thread and thread.failure else "It was stopped."


async def review_dry_run(request: ReviewTarget, env: JobEnv, meta: Meta) -> DryRun:
    plan = await plan_review(request, env)
    meta = plan.describe(meta)
    return DryRun(
        **meta.model_dump(exclude={"paths"}),
        paths=meta.paths or [],
        tool="codex_dry_run",
        reviewed=plan.reviewed,
        prompt_bytes=sum(len(prompt.encode()) for prompt in plan.prompts),
        max_input_bytes=env.settings.max_input_bytes,
        redacted_paths_count=len(meta.redacted_paths),
        coverage=await in_thread(plan.division.coverage),
        untracked_included=plan.untracked,
        notes=plan.notes,
    )
