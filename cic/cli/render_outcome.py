"""A run's outcome, drawn for people: its headline, attempts, files and check."""

import re
import shutil
import textwrap
from collections.abc import Iterator

from cic.cli.text import Line, line, verbatim
from cic.contract.budget import Envelope, change_row
from cic.contract.common import Verification
from cic.contract.headline import check_facts

_PASS_LINES = 5
_MOST_FILES = 50
_SHORT_DIFF_LINES = 40
_STYLES = {
    "red": re.compile("^error|^timed out|verify failed|verdict fail"),
    "yellow": re.compile("^cancelled|altered|did not|no patch|no edit|concerns|unknown|stale"),
    "cyan": re.compile("^running"),
    "green": re.compile("pass"),
}


def headline_rows(headline: str, first: str = "", style: str = "") -> Iterator[Line]:
    """Wrap a headline to the terminal, in a column that starts after `first`."""
    colour = next((name for name, sign in _STYLES.items() if sign.search(headline)), "")
    width = max(20, shutil.get_terminal_size().columns - len(first))
    # Only the spaces between facts are left for a break.
    rows = textwrap.wrap(re.sub("(?<!;) ", "\0", headline), width, break_on_hyphens=False)
    for number, row in enumerate(rows):
        text = (row.replace("\0", " "), f"{style} {colour}".strip())
        yield line(" " * len(first) if number else first, text)


def outcome_lines(envelope: Envelope) -> Iterator[Line]:
    """Draw what must be seen first: the headline, the attempts, and a long patch's files."""
    yield from headline_rows(envelope.get("headline") or "", style="bold")
    for number, attempt in enumerate(envelope.get("attempts") or (), 1):
        yield from headline_rows(attempt["headline"], f"  {number}. {attempt['job_id'][:8]}  ")
    if (envelope.get("diff") or "").count("\n") > _SHORT_DIFF_LINES:
        changes = envelope.get("changes") or ()
        yield from (verbatim(f"  {change_row(change)}") for change in changes[:_MOST_FILES])
        if len(changes) > _MOST_FILES:
            yield line((f"  and {len(changes) - _MOST_FILES} more (--json lists them)", "dim"))
    yield line()


def check_lines(fields: Envelope) -> Iterator[Line]:
    check = Verification.model_validate(fields)
    yield line((next(check_facts(check)), "green" if check.passed else "red"), f": {check.command}")
    rows = check.output_tail.rstrip().splitlines()
    for row in rows[-_PASS_LINES:] if check.passed else rows:
        yield verbatim((f"  {row}", "dim"))
    if check.before_exit_code is not None:
        yield line(f"Without the patch it exits {check.before_exit_code}.")
    for heading, names in (
        ("The command itself changed", check.changed_files),
        ("The patch alters tests in", check.altered_tests),
    ):
        if names:
            more = ", …" * (len(names) > _MOST_FILES)
            yield line((f"{heading}: {', '.join(names[:_MOST_FILES])}{more}", "yellow"))
