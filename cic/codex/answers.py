"""Parsing Codex's final message. It was paid for, so every usable part is kept."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from cic.contract.common import Confidence, Finding, Severity, Verdict

CODE_FENCE = re.compile(r"```(?:json)?\s(.*)```", re.DOTALL)
_LAST_BLOCK = "\n```json"
_MOST_ITEMS = 1000
LISTS = ("questions", "assumptions", "next_steps")
_FIELDS = {"summary", "findings", "verdict", "confidence", *LISTS}


@dataclass
class ParsedAnswer:
    text: str
    form: Literal["object", "prose", "other_json", "blank"]
    summary: str
    findings: list[Finding] = field(default_factory=list)
    lists: dict[str, list[str]] = field(default_factory=dict)
    verdict: Verdict = "unknown"
    confidence: Confidence = "medium"
    # What could not be read as asked. Any of it forbids a pass.
    flaws: list[str] = field(default_factory=list)


def by_severity(finding: Finding) -> int:
    return get_args(Severity).index(finding.severity)


def parse_answer(text: str, clean: Callable[[str], str]) -> ParsedAnswer:
    """Parse `text`, cleaning all prose. Verdicts and severities are validated, never repaired."""
    text = text.strip()
    flaws: list[str] = []

    def merge_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for name, value in pairs:
            if name in merged:
                flaws[:] = ["Codex's answer repeats a key."]
            is_more = isinstance(value, list) and isinstance(merged.get(name), list)
            merged[name] = merged[name] + value if is_more else value
        return merged

    shown = clean(text)
    # With no schema to hold it, a model may say a few words and then give the object.
    words, fence, rest = text.rpartition(_LAST_BLOCK)
    is_after_words = bool(words) and text[0] not in "{[`" and '"summary"' in rest
    try:
        # The standard parser, because orjson cannot report a repeated key.
        fenced = CODE_FENCE.fullmatch(fence.lstrip() + rest if is_after_words else text)
        parsed = json.loads(fenced[1] if fenced else text, object_pairs_hook=merge_repeats)
    except ValueError, RecursionError:
        return ParsedAnswer(shown, "prose" if text else "blank", shown)
    if not isinstance(parsed, dict):
        return ParsedAnswer(shown, "other_json", shown)

    def prose(value: Any) -> str:
        return clean(value if isinstance(value, str) else json.dumps(value))

    def items(name: str) -> list[Any]:
        value = parsed.get(name) or []
        return value if isinstance(value, list) else [value]

    def first[T](name: str, listed: list[T]) -> list[T]:
        if len(listed) > _MOST_ITEMS:
            flaws.append(f"Only the first {_MOST_ITEMS} of {len(listed)} {name} are listed.")
        return listed[:_MOST_ITEMS]

    answer = ParsedAnswer(shown, "object", prose(parsed.get("summary") or text), flaws=flaws)
    if is_after_words:
        answer.summary = f"{clean(words.strip())}\n\n{answer.summary}"
    answer.lists = {name: [prose(item) for item in first(name, items(name))] for name in LISTS}
    checked = [(item, _finding(item)) for item in items("findings")]
    findings = sorted((finding for _, finding in checked if finding), key=by_severity)
    answer.findings = [
        finding.model_copy(update={k: clean(v) for k, v in finding if isinstance(v, str)})
        for finding in first("findings", findings)
    ]
    malformed = first("malformed findings", [item for item, finding in checked if not finding])
    flaws += [f"A malformed finding, as given: {prose(item)}" for item in malformed]
    # A provider that ignores the schema may put its findings under any name.
    if unasked := {name: value for name, value in parsed.items() if value and name not in _FIELDS}:
        flaws.append(f"Codex's answer also holds: {prose(unasked)}")
    if parsed.get("verdict") in get_args(Verdict):
        answer.verdict = parsed["verdict"]
    if parsed.get("confidence") in get_args(Confidence):
        answer.confidence = parsed["confidence"]
    return answer


def _finding(item: Any) -> Finding | None:
    try:
        given = {name: value for name, value in item.items() if value is not None}
        finding = Finding.model_validate(given)
    except ValueError, AttributeError:
        return None
    fits_json = all(abs(number or 0) < 2**53 for number in (finding.line, finding.line_end))
    return finding if fits_json else None
