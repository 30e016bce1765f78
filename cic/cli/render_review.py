"""What only a review's result has, drawn for people."""

import textwrap
from collections.abc import Iterator

from cic.cli.text import Line, line, verbatim
from cic.contract.budget import Envelope

_STATUS_STYLES = {"reproduced": "bold red", "fixed": "green", "open": "red"}
_INDENT = " " * 4


def what_was_reviewed(reviewed: Envelope) -> str:
    return f"{reviewed['name']} ({reviewed['base'][:8]}..{reviewed['target'][:8]})"


def reviewed_lines(review: Envelope) -> Iterator[Line]:
    if reviewed := review.get("reviewed"):
        yield line(("Reviewed: ", "dim"), what_was_reviewed(reviewed))
    if review.get("stale"):
        yield line(("Stale: the code has changed since. Review it again.", "bold yellow"))


def earlier_lines(review: Envelope) -> Iterator[Line]:
    if earlier := review.get("earlier_findings"):
        yield line(("Earlier findings:", "bold"))
        for one in earlier:
            status = (f"{one['status']:<12}", _STATUS_STYLES.get(one["status"], "yellow"))
            yield line(f"  {one['id']:<5}", status, f"{one['severity']}  {one['title']}")


def confirmation_in_words(check: Envelope) -> str:
    on_base = "passes" if check.get("passes_on_base") else "fails in another way"
    proof = f"Its script fails on this code, and {on_base} on the base."
    return f"{proof * (check['status'] == 'reproduced')} {check['reason']}".strip()


def confirmation_lines(finding: Envelope) -> Iterator[Line]:
    if not (check := finding.get("confirmation")):
        return
    status = (f"  {check['status']}", _STATUS_STYLES.get(check["status"], "yellow"))
    yield line(status, f"  {confirmation_in_words(check)}")
    for label, name in (("script", "script"), ("output", "output_tail")):
        if text := (check.get(name) or "").rstrip():
            yield line((f"  {label}", "dim"))
            yield verbatim(textwrap.indent(text, _INDENT))
