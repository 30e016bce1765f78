"""A review for machines: GitHub annotations, SARIF and Markdown. Codex's words stay text."""

import re
import sys
import textwrap
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import orjson

from cic import __version__
from cic.base.digest import short_digest
from cic.cli.render_review import confirmation_in_words, what_was_reviewed
from cic.cli.review_status import outstanding
from cic.cli.wording import for_people, message_of
from cic.contract.budget import Envelope
from cic.runs.review.coverage import HARMLESS
from cic.secrets.redact import printable

_LEVELS = {"critical": "error", "high": "error", "medium": "warning"}
_MOST_NAMED = 50
_SARIF_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def _title(finding: Envelope) -> str:
    status = finding.get("status") or (finding.get("confirmation") or {}).get("status")
    return ", ".join(filter(None, (finding.get("id"), finding["severity"], status)))


def _body(finding: Envelope) -> str:
    labels = {"evidence": "Evidence", "risk": "Risk", "recommendation": "Fix"}
    parts = [f"{label}: {finding[name]}" for name, label in labels.items() if finding.get(name)]
    if check := finding.get("confirmation"):
        parts.append(f"{check['status'].capitalize()}: {confirmation_in_words(check)}")
    return "\n\n".join(parts)


def _place(finding: Envelope) -> tuple[str | None, int | None, int | None]:
    """Give the file and lines, if cic found them in the reviewed revision."""
    if finding.get("location", "not_found") == "not_found":
        return None, None, None
    first = finding.get("line")
    return finding["file"], first, first and max(first, finding.get("line_end") or 0)


def _claimed_place(finding: Envelope) -> str:
    return ":".join(str(part) for part in (finding.get("file"), finding.get("line")) if part)


def _message(finding: Envelope) -> str:
    where = "" if _place(finding)[0] else _claimed_place(finding)
    return "\n\n".join(filter(None, (finding["title"], where, _body(finding))))


def _remarks(review: Envelope) -> Iterator[str]:
    """List what a reader must know beside the findings."""
    if error := review.get("error"):
        yield f"{error['code']}: {message_of(error)}"
    if review.get("stale"):
        yield "The code has changed since it was reviewed."
    omitted = (review.get("coverage") or {}).get("omitted", ())
    if names := [f"{e['path']} ({e['reason']})" for e in omitted if e["reason"] not in HARMLESS]:
        more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
        yield f"Not reviewed: {', '.join(names[:_MOST_NAMED])}{more}"
    yield from map(for_people, review.get("notes") or ())


def github(review: Envelope) -> str:
    """Write workflow commands, each on one line, so that no text can start another."""

    def command(level: str, text: str, **properties: object) -> str:
        def escape(value: object, characters: str) -> str:
            return re.sub(f"[%\r\n{characters}]", lambda c: quote(c[0]), printable(str(value)))

        named = ",".join(f"{key}={escape(v, ':,')}" for key, v in properties.items() if v)
        return f"::{level} {named}::{escape(text, '')}\n"

    lines = []
    for finding in outstanding(review):
        file, first, last = _place(finding)
        level, title = _LEVELS.get(finding["severity"], "notice"), _title(finding)
        place = {"file": file, "line": first, "endLine": last}
        lines.append(command(level, _message(finding), **place, title=title))
    level = "warning" if review["ok"] else "error"
    lines += [command(level, remark, title="cic review") for remark in _remarks(review)]
    about = [what_was_reviewed(review["reviewed"])] if review.get("reviewed") else []
    summary = "\n\n".join(filter(None, (review["headline"], *about, review.get("summary"))))
    return "".join([*lines, command("notice", summary, title="cic review")])


def sarif(review: Envelope) -> str:
    def message(text: str) -> dict[str, str]:
        # Braces would be placeholders, and brackets links.
        escaped = re.sub(r"[\\\[\]]", r"\\\g<0>", text)
        return {"text": re.sub("[{}]", r"\g<0>\g<0>", escaped) or "(no text)"}

    def result(finding: Envelope) -> dict[str, Any]:
        file, first, last = _place(finding)
        place: dict[str, Any] = {"artifactLocation": {"uri": quote(file or "")}}
        place |= {"region": {"startLine": first, "endLine": last}} if first else {}
        identity = short_digest(f"{finding.get('file')}\0{finding['title'].casefold()}")
        return {
            "ruleId": f"cic/{finding['severity']}",
            "level": _LEVELS.get(finding["severity"], "note"),
            "message": message(_message(finding)),
            "locations": [{"physicalLocation": place}] if file else [],
            "partialFingerprints": {"fileAndTitle/v1": identity},
            "properties": {
                name: finding[name]
                for name in ("id", "severity", "status", "confirmation")
                if finding.get(name)
            },
        }

    results = [result(finding) for finding in outstanding(review)]
    rules = [
        {"id": rule, "shortDescription": {"text": f"Codex finding: {rule.partition('/')[2]}"}}
        for rule in dict.fromkeys(one["ruleId"] for one in results)
    ]
    level = "warning" if review["ok"] else "error"
    remarks = [{"level": level, "message": message(text)} for text in _remarks(review)]
    facts = ("headline", "verdict", "summary", "reviewed", "stale")
    run = {
        "tool": {"driver": {"name": "cic", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": review["ok"], "toolExecutionNotifications": remarks}
        ],
        "properties": {name: review[name] for name in facts if name in review},
    }
    # An empty list would say that the code is clean, and close the alerts of earlier runs.
    run |= {"results": results} if results or review["ok"] else {}
    log = {"$schema": _SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}
    return orjson.dumps(log, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()


def _backticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def _span(text: str) -> str:
    """Quote as code: no backslash stops GitHub from acting on a mention or an address."""
    text = " ".join(printable(text).split())
    return f"{_backticks(text, 1)} {text} {_backticks(text, 1)}" if text else ""


def _block(text: str, language: str = "text") -> str:
    text = printable(text).rstrip()
    return f"{_backticks(text, 3)}{language}\n{text}\n{_backticks(text, 3)}" if text else ""


def _prose(text: str) -> str:
    wrapper = textwrap.TextWrapper(100, break_long_words=False, break_on_hyphens=False)
    return _block("\n".join(map(wrapper.fill, text.split("\n"))))


def markdown(review: Envelope) -> str:
    parts = [f"## Codex review: {review['headline']}"]
    if reviewed := review.get("reviewed"):
        parts.append(f"Reviewed {_span(what_was_reviewed(reviewed))}")
    parts.append(_prose(review.get("summary") or ""))
    for finding in review.get("findings") or ():
        parts += [f"### {_title(finding)}: {_span(finding['title'])}"]
        parts += [_span(_claimed_place(finding)), _prose(_body(finding))]
        check = finding.get("confirmation") or {}
        parts += [_block(check.get("script") or "", "bash"), _block(check.get("output_tail") or "")]
    if earlier := review.get("earlier_findings"):
        rows = (f"- {_title(one)}: {_span(one['title'])}" for one in earlier)
        parts += ["### Earlier findings", "\n".join(rows)]
    if remarks := list(_remarks(review)):
        parts += ["### Notes", _prose("\n".join(remarks))]
    return "\n\n".join(filter(None, parts)) + "\n"


def write_as(form: str, review: Envelope) -> None:
    """Print the review in one of these formats. An error is part of it, and goes to stderr too."""
    writer = {"github": github, "sarif": sarif, "markdown": markdown}[form]
    sys.stdout.buffer.write(writer(review).encode())
    sys.stdout.flush()
    if not review["ok"] and form != "github":
        print("cic:", *next(_remarks(review)).split(), file=sys.stderr, flush=True)
