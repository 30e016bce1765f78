"""Fitting an envelope into what the host will show the model."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from cic.contract.common import Detail

Envelope = dict[str, Any]

SUMMARY_LIMIT = 45_000
ERROR_LIMIT = 9_000
_ROOM_FOR_HINT = 600
_LEAST_PREVIEW = 4_000

# Lists of names. A cut one gains a sibling, NAME_count, with its true length.
_INVENTORIES = {
    *("omitted", "left_out", "not_in_patch", "untracked_included"),
    *("redacted_paths", "files", "conflicts", "paths", "dependency_dirs"),
    *("changed_files", "altered_tests"),
}
_NEVER_CUT = {
    "headline",
    "attempts",
    "path",
    "saved_at",
    "apply_command",
    "cwd",
    "root",
    "alternative",
}
# Ever tighter (characters a string, items a list), tried in turn.
_STEPS = [
    *((chars, 1000) for chars in (38_000, 24_000, 12_000, 6_000, 3_000, 1_000)),
    *((600, items) for items in (200, 100, 50, 25, 12)),
    *((300, 5), (200, 2), (100, 1)),
]

# `git apply` stops at a hunk header that follows no file header, before it changes anything.
_REFUSAL = "@@ -0,0 +0,0 @@ PREVIEW ONLY, altered or cut: use the apply command instead\n"
_LISTING_END = "(end of the file list)\n"
DELETED = "(deleted file: in the patch, not shown)\n"
_DELETED_BODY = re.compile(r"(?m)^(deleted file mode \d+\n)(?:(?!diff --git ).*\n)*")


class Fitted(NamedTuple):
    envelope: Envelope
    was_cut: bool


def unappliable(preview: str) -> str:
    return _REFUSAL + preview.removeprefix(_REFUSAL)


def change_row(change: Envelope) -> str:
    name = " -> ".join(filter(None, (change.get("renamed_from"), change["path"])))
    counts = "binary" if change["binary"] else f"+{change['added']} -{change['removed']}"
    return f"{change['kind']:<9}{name}  {counts}"


def file_listing(changes: Iterable[Envelope]) -> str:
    """List every file of a patch, to go before the hunks of a preview that lacks some."""
    return "".join(f"{change_row(change)}\n" for change in changes) + _LISTING_END


def _as_large(preview: str, changes: list[Envelope]) -> str:
    """Start the preview with the file list, and drop the bodies of deleted files."""
    if not changes or f"\n{_LISTING_END}" in preview:
        return preview
    return file_listing(changes) + _DELETED_BODY.sub(
        rf"\1{DELETED}", preview.removeprefix(_REFUSAL)
    )


def _cut_at_line(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: text.rfind("\n", 0, limit) + 1]


def mark_preview(envelope: Envelope, preview: str) -> None:
    """Replace `diff` by text that is not the patch."""
    envelope["diff"] = unappliable(preview)
    envelope["patch"] = envelope["patch"] | {"diff_is_exact": False}


def fit(envelope: Envelope, detail: Detail, rest: str) -> Fitted:
    """Cut the envelope to this level of detail; `rest` says where to find what was cut."""
    if envelope["ok"] and detail == "full":
        return Fitted(envelope, False)
    limit = (SUMMARY_LIMIT if envelope["ok"] else ERROR_LIMIT) - _ROOM_FOR_HINT
    whole = _without_detail(envelope)
    preview = whole.get("diff")
    body = whole | {"diff": ""} if preview else whole
    room = limit - (min(_size(preview), _LEAST_PREVIEW) if preview else 0)
    for chars, items in _STEPS:
        fitted: Envelope = _cut(body, chars, items)
        if _size(fitted) <= room:
            break
    is_cut = fitted != body
    if preview:
        kept, room = preview, limit - _size(fitted)
        if _size(kept) > room:
            kept = _as_large(preview, envelope.get("changes") or [])
        while _size(kept) > room and kept:
            kept = _cut_at_line(kept, len(kept) * max(0, room) // _size(kept))
        fitted["diff"] = kept
        if kept != preview:
            mark_preview(fitted, kept)
            is_cut = True
    if is_cut:
        flags = fitted.get("meta", fitted)
        hints = filter(None, (flags.get("truncation_hint"), f"Cut to fit. {rest}"))
        flags.update(truncated=True, truncation_hint=" ".join(hints))
    return Fitted(fitted, is_cut)


def _without_detail(envelope: Envelope) -> Envelope:
    brief = {name: value for name, value in envelope.items() if name != "changes"}
    if "raw_response" in brief:
        brief["raw_response"] = raw = brief["raw_response"] | {"text": None}
        if not brief["ok"]:  # An error omits its null members.
            del raw["text"]
    if "findings" in brief:
        brief["findings"] = [
            {name: value for name, value in finding.items() if name != "excerpt"}
            for finding in brief["findings"]
        ]
    return brief


def _size(value: object) -> int:
    """Measure a value as the model gets it: Claude Code HTML-escapes a task's result."""
    text = orjson.dumps(value)
    return len(text) + 3 * (text.count(b"<") + text.count(b">")) + 4 * text.count(b"&")


def _cut(value: Any, chars: int, items: int) -> Any:
    if isinstance(value, str):
        return value if len(value) <= chars else value[:chars] + "…"
    if isinstance(value, list):
        return [_cut(item, chars, items) for item in value[:items]]
    if not isinstance(value, dict):
        return value
    result = {}
    for name, member in value.items():
        most = min(items, 50) if name in _INVENTORIES else items
        result[name] = member if name in _NEVER_CUT else _cut(member, chars, most)
        if isinstance(member, list) and len(member) > most:
            result[f"{name}_count"] = len(member)
    return result
