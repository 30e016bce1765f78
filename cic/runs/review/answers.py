"""From the answers of a review's passes to one set of findings, and the verdict that stands."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, get_args

from cic.codex.answers import CODE_FENCE, LISTS, ParsedAnswer, by_severity, parse_answer
from cic.contract.common import Confidence, Finding, ReviewFinding, Verdict
from cic.contract.review import EarlierFinding

GRAVE = ("critical", "high")


@dataclass
class PassAnswer:
    parsed: ParsedAnswer
    # What it says of earlier findings, as given.
    earlier: list[Any] = field(default_factory=list)

    @classmethod
    def parse(cls, text: str, clean: Callable[[str], str]) -> PassAnswer:
        rest, earlier = split_off(text, "earlier_findings")
        parsed = parse_answer(rest, clean)
        parsed.text = parsed.text if rest is text else clean(text.strip())
        return cls(parsed, earlier)


def split_off(text: str, key: str) -> tuple[str, list[Any]]:
    """Take the list under `key` out of a JSON answer, unless that would hide a repeated key."""
    repeats = False

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal repeats
        repeats |= len(dict(pairs)) < len(pairs)
        return dict(pairs)

    fenced = CODE_FENCE.fullmatch(text.strip())
    try:
        whole = json.loads(fenced[1] if fenced else text, object_pairs_hook=as_object)
    except ValueError, RecursionError:
        return text, []
    if not isinstance(whole, dict) or not isinstance(taken := whole.pop(key, None), list):
        return text, []
    return text if repeats else json.dumps(whole), taken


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


def assign_ids(findings: list[ReviewFinding], earlier: Sequence[ReviewFinding], used: int) -> int:
    """Number the findings from `used` on, and return the last number. A repeat keeps its id."""
    known = {(one.file, one.title.casefold()): one.id for one in earlier}
    for finding in findings:
        finding.id = known.pop((finding.file, finding.title.casefold()), "")
        if not finding.id:
            used += 1
            finding.id = f"F{used}"
    return used


def earlier_statuses(
    earlier: Sequence[ReviewFinding], said: Iterable[Any], findings: Sequence[ReviewFinding]
) -> list[EarlierFinding]:
    """Give each earlier finding its status. Where the answer says both, it is open."""
    items = (item for item in said if isinstance(item, dict))
    claims = {(str(item.get("id")).strip().upper(), str(item.get("status"))) for item in items}
    claims |= {(finding.id, "open") for finding in findings}
    return [
        EarlierFinding(
            **one.model_dump(include={"id", "title", "severity", "file"}),
            status="open"
            if (one.id, "open") in claims
            else "fixed"
            if (one.id, "fixed") in claims
            else "unanswered",
        )
        for one in earlier
    ]


def is_reproduced(finding: ReviewFinding) -> bool:
    return bool(finding.confirmation and finding.confirmation.status == "reproduced")


def settle(
    answer: ParsedAnswer,
    findings: Sequence[ReviewFinding],
    earlier: Sequence[EarlierFinding],
    *,
    is_covered: bool,
) -> tuple[Verdict, str | None]:
    """Return the verdict that stands, and the reason if it is not Codex's."""
    if answer.verdict != "pass":
        return answer.verdict, None
    grave = {one.status: one.id for one in reversed(earlier) if one.severity in GRAVE}
    if any(finding.severity in GRAVE for finding in findings):
        return "concerns", "Codex said pass beside a critical or high finding."
    if "open" in grave:
        return "concerns", f"Codex said pass, but {grave['open']} is still open."
    if any(map(is_reproduced, findings)):
        return "concerns", "Codex said pass beside a finding that cic has reproduced."
    if "unanswered" in grave:
        return "unknown", f"Codex said pass, but did not answer for {grave['unanswered']}."
    if not is_covered:
        return "unknown", "Codex passed what it saw, but it did not see everything: see coverage."
    if answer.flaws:
        return "unknown", "Codex said pass, but part of its answer could not be read."
    return "pass", None


def worst_first(findings: Iterable[ReviewFinding]) -> list[ReviewFinding]:
    return sorted(findings, key=by_severity)
