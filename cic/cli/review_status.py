"""Whether a review's result lets a commit or a build go through."""

from typing import get_args

from cic.contract.budget import Envelope
from cic.contract.common import Severity


def outstanding(review: Envelope) -> list[Envelope]:
    """List the review's findings, and the earlier ones that it did not call fixed."""
    findings = review.get("findings") or []
    own = {finding.get("id") for finding in findings}
    earlier = review.get("earlier_findings") or []
    return [*findings, *(e for e in earlier if e["status"] != "fixed" and e["id"] not in own)]


def at_least(severity: str, findings: list[Envelope]) -> list[Envelope]:
    order = get_args(Severity)
    return [one for one in findings if order.index(one["severity"]) <= order.index(severity)]


def objection(review: Envelope, fail_on: str | None) -> str | None:
    """Say why the review does not go through. Without `fail_on`, only a fresh `pass` does."""
    findings = outstanding(review)
    if review["stale"]:
        return "The code has changed since it was reviewed."
    if not fail_on:
        return None if review["verdict"] == "pass" else f"The verdict is {review['verdict']}."
    if at_least(fail_on, findings):
        return f"A finding is {fail_on} or worse."
    if not review["coverage"]["complete"]:
        return "Some source was not reviewed."
    # A verdict that no finding accounts for stands for a defect of unknown severity.
    evidence = {"fail": at_least("high", findings), "concerns": findings}
    if not (review["answer_complete"] and evidence.get(review["verdict"], True)):
        return "Codex's answer could not be read in full, or does not account for its verdict."
    return None
