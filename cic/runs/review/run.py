"""A structured review, in one pass or several."""

from functools import partial
from typing import get_args

from cic.base.tasks import in_thread, together
from cic.codex.run import Run
from cic.contract.common import Confidence, Finding, Verdict
from cic.contract.errors import Failure
from cic.contract.requests import ReviewRequest, ReviewTarget
from cic.contract.results import DryRun
from cic.contract.results import Review as ReviewResult
from cic.runs.answers import LISTS, Reading, by_severity
from cic.runs.review.locations import locate, unlocated
from cic.runs.review.plan import ReviewPlan, plan_review
from cic.runs.work import Site, Stage, Work
from cic.scratch.start import Start, freeze_repository


class Review(Work[ReviewRequest]):
    tool = "codex_review_changes"
    disposable = ("git", "copy.git")
    _plan: ReviewPlan
    _start: Start

    def __init__(self, request: ReviewRequest, site: Site) -> None:
        super().__init__(request, site)
        self._objection: Failure | None = None

    @property
    def title(self) -> str:
        return (
            " ".join(filter(None, (self.request.scope, self.request.base, self.request.commit)))
            or "working_tree"
        )

    async def prepare(self) -> None:
        site = self.site
        git_dir = site.folder.path / "copy.git"
        self._plan, self._start = await together(
            lambda: plan_review(self.request, site),
            lambda: freeze_repository(site.cwd, git_dir, site.settings, self.request.untracked),
        )

    @property
    def needs_codex(self) -> bool:
        return bool(self._plan.prompts)

    async def perform(self, stage: Stage) -> None:
        self.launch = await stage.open_sandbox(self._start)
        await stage.run(self.launch, self._plan.prompts, with_verdict=True)

    async def conclude(self, stage: Stage) -> ReviewResult:
        plan, notes = self._plan, list(self._plan.notes)
        readings = await together(*(partial(self.read, run) for run in stage.runs))
        usable = []
        for number, one in enumerate(plan.division.passes):
            run = stage.runs[number] if stage.runs else None
            reading = readings[number] if run and run.transcript.completed else None
            if reading and reading.form in ("object", "prose"):
                usable.append(reading)
                continue
            plan.division.omitted |= dict.fromkeys(one.files, "pass_failed")
            notes.append(f"Pass {number + 1} gave no review. {self.clean(_cause(run, reading))}")
        if readings and not usable:
            is_json = any(reading.form == "other_json" for reading in readings)
            code = "schema_violation" if is_json else "invalid_json"
            self._objection = Failure(code, "Codex's answer is empty, or JSON but no object.")

        merged = merge(usable or readings)
        coverage = await in_thread(plan.division.coverage)
        if not plan.prompts:
            what = "No change could be shown to Codex" if coverage.omitted else "Nothing to review"
            merged.summary = f"{what}, so no model was called."
        if any(reading.form == "prose" for reading in usable):
            notes.append("Codex answered in prose, not JSON; its text is in summary.")
        verdict, doubt = _settle(merged, coverage.complete)
        findings = unlocated(merged.findings)
        try:
            await locate(findings, plan, self.site.cwd)
        except Failure as failure:  # The findings were paid for.
            notes.append(f"Locations could not be checked. {failure.error.message}")
        notes += filter(None, [doubt, *merged.flaws])
        fields = self.answer_fields(merged)
        fields.update(findings=findings, notes=notes)
        return ReviewResult(
            **fields,
            verdict=verdict,
            confidence=merged.confidence,
            coverage=coverage,
            untracked_included=plan.untracked,
        )

    def objection(self) -> Failure | None:
        return self._objection


def _cause(run: Run | None, reading: Reading | None) -> str:
    if reading:
        return f"Its answer was: {reading.text}" if reading.text else "Its answer was empty."
    return run.failure.error.message if run and run.failure else "It was stopped."


def merge(readings: list[Reading]) -> Reading:
    """The worst verdict, the lowest confidence, and each finding once."""
    if len(readings) == 1:
        return readings[0]
    merged = Reading("\n\n".join(reading.text for reading in readings), "object", "")
    if not readings:
        return merged
    merged.summary = "\n\n".join(dict.fromkeys(r.summary for r in readings if r.summary))
    merged.verdict = max((r.verdict for r in readings), key=get_args(Verdict).index)
    merged.confidence = min((r.confidence for r in readings), key=get_args(Confidence).index)
    merged.flaws = [flaw for reading in readings for flaw in reading.flaws]
    for name in LISTS:
        merged.lists[name] = [*dict.fromkeys(x for r in readings for x in r.lists.get(name, ()))]
    distinct: dict[object, Finding] = {}
    for finding in sorted((f for r in readings for f in r.findings), key=by_severity):
        # Without a line, a title alone does not show that two findings are one.
        place = finding.line or finding.evidence
        distinct.setdefault((finding.file, place, finding.title.casefold()), finding)
    merged.findings = list(distinct.values())
    return merged


def _settle(reading: Reading, is_covered: bool) -> tuple[Verdict, str | None]:
    """The verdict that stands, and why if it is not Codex's."""
    if reading.verdict != "pass":
        return reading.verdict, None
    if any(finding.severity in ("critical", "high") for finding in reading.findings):
        return "concerns", "Codex said pass beside a critical or high finding."
    if not is_covered:
        return "unknown", "Codex passed what it saw, but it did not see everything: see coverage."
    if reading.flaws:
        return "unknown", "Codex said pass, but part of its answer could not be read."
    return "pass", None


async def review_dry_run(request: ReviewTarget, site: Site) -> DryRun:
    plan, meta = await plan_review(request, site), site.meta
    return DryRun(
        **meta.model_dump(exclude={"paths"}),
        paths=meta.paths or [],
        tool="codex_dry_run",
        prompt_bytes=sum(len(prompt.encode()) for prompt in plan.prompts),
        max_input_bytes=site.settings.max_input_bytes,
        redacted_paths_count=len(meta.redacted_paths),
        coverage=await in_thread(plan.division.coverage),
        untracked_included=plan.untracked,
        notes=plan.notes,
    )
