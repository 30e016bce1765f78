"""A structured review, in one pass or several."""

from functools import partial
from typing import get_args

from cic.base.tasks import in_thread, together
from cic.codex.answers import LISTS, ParsedAnswer, by_severity
from cic.contract.common import Confidence, Finding, Meta, Verdict
from cic.contract.errors import Failure
from cic.contract.requests import ReviewRequest, ReviewTarget
from cic.contract.results import DryRun
from cic.contract.results import Review as ReviewResult
from cic.jobs.context import JobContext
from cic.jobs.env import JobEnv
from cic.jobs.thread import Thread
from cic.runs.kind import RunKind
from cic.runs.prompts import answer_schema
from cic.runs.review.locations import locate, unlocated
from cic.runs.review.plan import ReviewPlan, plan_review
from cic.scratch.start import FolderStart, freeze_folder
from cic.store.folder import COPY_SHADOW, SHADOW


class Review(RunKind[ReviewRequest]):
    tool = "codex_review_changes"
    disposable = (SHADOW, COPY_SHADOW)
    _plan: ReviewPlan | None = None
    _start: FolderStart

    @property
    def title(self) -> str:
        request = self.request
        return (
            " ".join(filter(None, (request.scope, request.base, request.commit))) or "working_tree"
        )

    async def prepare(self) -> None:
        request, env = self.request, self.env
        git_dir = env.folder.path / COPY_SHADOW
        plan, self._start = await together(
            lambda: plan_review(request, env),
            lambda: freeze_folder(env.cwd, git_dir, env.settings, request.untracked),
        )
        self._plan = plan
        self.notes += plan.notes

    @property
    def needs_codex(self) -> bool:
        return bool(self._plan and self._plan.prompts)

    async def perform(self, job: JobContext) -> None:
        assert self._plan
        copy, schema = await job.open_sandbox(self._start), answer_schema(with_verdict=True)
        passes = [(job.new_thread(copy, schema), prompt) for prompt in self._plan.prompts]
        await together(*(partial(job.run_turn, *one) for one in passes))
        await job.answer_corrections()

    def describe(self, meta: Meta) -> Meta:
        return self._plan.describe(meta) if self._plan else meta

    async def conclude(self, job: JobContext) -> ReviewResult:
        assert self._plan
        plan, notes = self._plan, list(self.notes)
        answers = await together(*(partial(self.parse, job, thread) for thread in job.threads))
        usable = []
        for number, one in enumerate(plan.division.passes):
            thread = job.threads[number] if job.threads else None
            answer = answers[number] if thread and thread.has_answered else None
            if answer and answer.form in ("object", "prose"):
                usable.append(answer)
                if thread and thread.completed:
                    continue
                answer = None  # Its findings stand, but it did not finish with a correction.
            plan.division.omitted |= dict.fromkeys(one.files, "pass_failed")
            notes.append(f"Pass {number + 1} gave no review. {job.clean(_cause(thread, answer))}")
        if answers and not usable:
            is_json = any(answer.form == "other_json" for answer in answers)
            code = "schema_violation" if is_json else "invalid_json"
            self.answer_error = Failure(code, "Codex's answer is empty, or JSON but no object.")

        merged = merge(usable or answers)
        coverage = await in_thread(plan.division.coverage)
        if not plan.prompts:
            what = "No change could be shown to Codex" if coverage.omitted else "Nothing to review"
            merged.summary = f"{what}, so no model was called."
        if any(answer.form == "prose" for answer in usable):
            notes.append("Codex answered in prose, not JSON; its text is in summary.")
        verdict, doubt = _settle(merged, coverage.complete)
        findings = unlocated(merged.findings)
        try:
            await locate(findings, plan, self.env.cwd)
        except Failure as failure:  # The findings were paid for.
            notes.append(f"Locations could not be checked. {failure.error.message}")
        notes += filter(None, [doubt, *merged.flaws])
        fields = self.answer_fields(job, merged)
        fields.update(findings=findings, notes=notes)
        return ReviewResult(
            **fields,
            verdict=verdict,
            confidence=merged.confidence,
            coverage=coverage,
            untracked_included=plan.untracked,
        )


def _cause(thread: Thread | None, answer: ParsedAnswer | None) -> str:
    if answer:
        return f"Its answer was: {answer.text}" if answer.text else "Its answer was empty."
    return thread.failure.error.message if thread and thread.failure else "It was stopped."


def merge(answers: list[ParsedAnswer]) -> ParsedAnswer:
    """Merge passes: keep the worst verdict, the lowest confidence, and each finding once."""
    if len(answers) == 1:
        return answers[0]
    merged = ParsedAnswer("\n\n".join(answer.text for answer in answers), "object", "")
    if not answers:
        return merged
    merged.summary = "\n\n".join(dict.fromkeys(r.summary for r in answers if r.summary))
    merged.verdict = max((r.verdict for r in answers), key=get_args(Verdict).index)
    merged.confidence = min((r.confidence for r in answers), key=get_args(Confidence).index)
    merged.flaws = [flaw for answer in answers for flaw in answer.flaws]
    for name in LISTS:
        merged.lists[name] = [*dict.fromkeys(x for r in answers for x in r.lists.get(name, ()))]
    distinct: dict[object, Finding] = {}
    for finding in sorted((f for r in answers for f in r.findings), key=by_severity):
        # Without a line, a title alone does not show that two findings are one.
        place = finding.line or finding.evidence
        distinct.setdefault((finding.file, place, finding.title.casefold()), finding)
    merged.findings = list(distinct.values())
    return merged


def _settle(answer: ParsedAnswer, is_covered: bool) -> tuple[Verdict, str | None]:
    """Return the verdict that stands, and the reason if it is not Codex's."""
    if answer.verdict != "pass":
        return answer.verdict, None
    if any(finding.severity in ("critical", "high") for finding in answer.findings):
        return "concerns", "Codex said pass beside a critical or high finding."
    if not is_covered:
        return "unknown", "Codex passed what it saw, but it did not see everything: see coverage."
    if answer.flaws:
        return "unknown", "Codex said pass, but part of its answer could not be read."
    return "pass", None


async def review_dry_run(request: ReviewTarget, env: JobEnv, meta: Meta) -> DryRun:
    plan = await plan_review(request, env)
    meta = plan.describe(meta)
    return DryRun(
        **meta.model_dump(exclude={"paths"}),
        paths=meta.paths or [],
        tool="codex_dry_run",
        prompt_bytes=sum(len(prompt.encode()) for prompt in plan.prompts),
        max_input_bytes=env.settings.max_input_bytes,
        redacted_paths_count=len(meta.redacted_paths),
        coverage=await in_thread(plan.division.coverage),
        untracked_included=plan.untracked,
        notes=plan.notes,
    )
