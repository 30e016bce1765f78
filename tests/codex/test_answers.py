import json

import pytest

from cic.codex.answers import parse_answer
from cic.secrets.redact import MARKER, sanitize
from tests.support.reviews import finding


def read(answer):
    return parse_answer(answer if isinstance(answer, str) else json.dumps(answer), sanitize)


@pytest.mark.parametrize(
    ("text", "form"),
    [
        (" \n", "blank"),
        ("Looks fine: pass", "prose"),
        ('{"verdict": "pass"', "prose"),
        ('Sure! {"verdict": "pass"}', "prose"),
        ("[" * 100_000, "prose"),
        ('"pass"', "other_json"),
        ('[{"verdict": "pass"}]', "other_json"),
    ],
    ids=lambda text: text[:20],
)
def test_anything_but_an_object_is_kept_as_text_with_no_verdict(text, form):
    reading = read(text)

    assert (reading.form, reading.summary, reading.verdict) == (form, text.strip(), "unknown")


def test_a_code_fence_is_unwrapped():
    assert read('```json\n{"verdict": "fail", "summary": "```x```"}\n```').verdict == "fail"


@pytest.mark.parametrize("junk", ["pa\x00ss", "pass\x1b[0m", "PASS", " pass", ["pass"], True, None])
def test_machine_fields_are_never_repaired(junk):
    reading = read({"verdict": junk, "confidence": junk})

    assert (reading.verdict, reading.confidence) == ("unknown", "medium")


@pytest.mark.parametrize(
    "bad",
    ["just words", None, {}, finding(severity="hi\x00gh"), finding(line="x"), finding(line=2**64)],
    ids=str,
)
def test_a_malformed_finding_is_quoted_and_the_rest_stay(bad):
    reading = read(
        {"findings": [finding(severity="nit", risk=None), bad, finding(severity="high")]}
    )

    assert [one.severity for one in reading.findings] == ["high", "nit"]
    assert [flaw.startswith("A malformed finding") for flaw in reading.flaws] == [True]


def test_a_repeated_key_loses_no_finding():
    reading = read(f'{{"findings": [{json.dumps(finding())}], "findings": [], "verdict": "pass"}}')

    assert (len(reading.findings), reading.flaws) == (1, ["Codex's answer repeats a key."])


def test_a_flood_keeps_the_worst_findings():
    reading = read({"findings": [finding(severity="nit")] * 1200 + [finding(severity="critical")]})

    assert (len(reading.findings), reading.findings[0].severity) == (1000, "critical")
    assert reading.flaws == ["Only the first 1000 of 1201 findings are listed."]


def test_every_text_is_cleaned_whatever_its_shape():
    token = "ghp_" + "a1B2c3" * 6
    texts = dict.fromkeys(("title", "file", "evidence", "risk", "recommendation"), f"{token}\ud800")
    reading = read(
        {"summary": {"k": token}, "questions": token, "findings": [finding(**texts), [token]]}
    )

    assert "a1B2c3" not in repr(reading)
    assert reading.lists["questions"] == [MARKER]
    assert reading.findings[0].title == f"{MARKER}\ufffd"


def test_what_stands_under_another_name_is_quoted():
    reading = read({"summary": "Fine.", "verdict": "pass", "issues": ["A race."], "other": []})

    assert reading.flaws == ["""Codex's answer also holds: {"issues": ["A race."]}"""]
