"""The line that leads a result. It is made from cic's own facts, never from Codex's words."""

from collections.abc import Iterator
from typing import get_args

from cic.contract.common import NotInPatch, Severity, Verification
from cic.contract.errors import ErrorResult
from cic.contract.results import Answer

Result = Answer | ErrorResult

NOTHING = "nothing to review"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def saved_aside(result: Result) -> list[NotInPatch]:
    """List Codex's work that is kept outside the patch."""
    entries = getattr(result, "not_in_patch", None) or ()
    return [one for one in entries if one.saved_at and one.reason != "build_output"]


def headline_of(result: Result) -> str:
    """Say how a run ended. What has become of its patch since is the caller's to add."""
    is_error = isinstance(result, ErrorResult)
    parts = [result.error.in_brief()] if isinstance(result, ErrorResult) else []
    if result.meta.tier == "propose":
        parts += _delegate_facts(result)
    elif getattr(result, "verdict", None):
        parts += _review_facts(result)
    elif not is_error:
        parts.append("answered")
        parts += [counted(len(result.findings), "finding")] if result.findings else []
        parts += ["no command run"] if result.meta.commands_run == 0 else []
    return "; ".join(parts)


def check_facts(check: Verification) -> Iterator[str]:
    repairs = f" after {counted(check.repairs, 'repair')}" if check.repairs else ""
    if check.passed:
        yield f"verify passed{repairs}"
    elif check.exit_code is None:
        yield "verify did not finish"
    elif check.exit_code:
        yield f"verify failed (exit {check.exit_code}){repairs}"
    else:
        yield f"verify failed (it changed {counted(len(check.changed_files), 'file')}){repairs}"
    if check.before_exit_code:
        yield "fails without the patch too"
    if check.altered_tests:
        yield f"altered tests in {counted(len(check.altered_tests), 'file')}"


def _delegate_facts(result: Result) -> Iterator[str]:
    patch, size = getattr(result, "patch", None), result.meta.context_summary
    aside = saved_aside(result)
    if size and not patch:
        is_idle = result.meta.commands_run == 0 and not aside
        yield "no command run and no edit made" if is_idle else "no patch"
    if check := getattr(result, "verification", None):
        yield from check_facts(check)
    elif patch and result.ok:
        yield "not verified"
    if patch and size:
        counts = f"{counted(size.files_changed, 'file')}, +{size.lines_added} -{size.lines_removed}"
        yield f"partial patch of {counts}" if patch.partial else counts
    if aside:
        yield f"{len(aside)} saved outside the patch"
    if attempts := getattr(result, "attempts", None):
        yield f"best of {counted(len(attempts), 'attempt')}"


def _review_facts(result: Result) -> Iterator[str]:
    """Describe a review from the fields that its result, or its error, has."""
    findings, coverage = result.findings or (), getattr(result, "coverage", None)
    if result.ok:
        yield f"verdict {getattr(result, 'verdict', 'unknown')}"
    if findings:
        worst = min((one.severity for one in findings), key=get_args(Severity).index)
        yield f"{counted(len(findings), 'finding')}, worst {worst}"
    elif result.ok:
        size = result.meta.context_summary
        is_empty = size and not size.files_changed and coverage and not coverage.omitted
        yield NOTHING if is_empty else "no findings"
    confirmations = filter(None, (getattr(one, "confirmation", None) for one in findings))
    if reproduced := sum(one.status == "reproduced" for one in confirmations):
        yield f"{reproduced} reproduced"
    earlier = [one.status for one in getattr(result, "earlier_findings", None) or ()]
    for status in ("fixed", "open", "unanswered"):
        if status in earlier:
            yield f"{earlier.count(status)} earlier {status}"
    if coverage and not coverage.complete:
        yield f"{counted(len(coverage.omitted), 'file')} not reviewed"
    if getattr(result, "stale", False):
        yield "stale"
