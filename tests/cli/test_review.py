"""`cic review` in hooks and CI."""

import json
import os
import re
from pathlib import Path
from urllib.parse import unquote

import click
import jsonschema
import pytest
from markdown_it import MarkdownIt

from cic.cli import review_formats
from cic.cli.review_arguments import review_target
from cic.cli.review_status import objection
from tests.support.claude import PROJECT
from tests.support.reviews import PNG, answering, finding
from tests.support.world import CIC, write

HOSTILE = "a%0A\n::stop-commands::x\r```\n````\n# [l](http://e.invalid) <img src=x> @all {0} `"
FILE = "a b,c::d#é.py"
REVIEW = {
    "ok": True,
    "headline": "verdict fail",
    "summary": HOSTILE,
    "verdict": "fail",
    "stale": False,
    "answer_complete": True,
    "reviewed": {"base": "a" * 40, "target": "b" * 40, "name": "`<b>x"},
    "coverage": {"complete": True, "omitted": []},
    "notes": [HOSTILE],
    "earlier_findings": [{"id": "F1", "title": HOSTILE, "status": "open", "severity": "low"}],
    "findings": [
        finding(id="F2", severity="high", title=HOSTILE, evidence=HOSTILE, location="in_diff")
        | {"file": FILE, "line": 3, "line_end": 1}
        | {"confirmation": {"status": "reproduced", "reason": HOSTILE, "script": HOSTILE}},
        finding(id="F3", file="../made-up", line=-1, location="not_found"),
    ],
}
FAILED = {"ok": False, "headline": "error", "error": {"code": "timeout", "message": HOSTILE}}


def test_the_documented_hook_blocks_only_what_matters(world):
    [entry] = re.findall("exec cic (.*)", (PROJECT / "docs/review.md").read_text())
    hook = world.repo / ".git/hooks/pre-commit"
    write(hook.parent, {hook.name: f"#!/bin/sh\nexec '{CIC}' {entry}\n"})
    hook.chmod(0o755)

    def goes_through(files, *options):
        world.git("reset", "-q", "--hard")
        write(world.repo, files)
        world.git("add", "-A")
        return not world.run("git", "commit", "-m", "Words", *options, check=False).returncode

    assert goes_through({}, "--amend")
    assert goes_through({"logo.png": PNG})
    assert goes_through({"nit.py": answering(finding(severity="nit"), verdict="concerns")})
    assert not goes_through({"bug.py": answering(finding(severity="high"))})
    assert not goes_through({"wide.py": "print(1)\n".encode("utf-16")})
    assert not goes_through({"garbled.py": answering(finding(), {"a": 1}, verdict="concerns")})


@pytest.mark.parametrize(
    ("change", "goes_through"),
    [
        ({}, True),
        ({"stale": True}, False),
        ({"findings": []}, False),
        ({"verdict": "concerns", "findings": [], "earlier_findings": []}, False),
        ({"answer_complete": False}, False),
        ({"earlier_findings": [{"id": "F1", "severity": "critical", "status": "fixed"}]}, True),
        ({"earlier_findings": [{"id": "F1", "severity": "critical", "status": "open"}]}, False),
    ],
)
def test_fail_on_critical(change, goes_through):
    assert (objection(REVIEW | change, "critical") is None) == goes_through


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("main...HEAD src", ("main", None, ["src"])),
        ("origin/v1.2..topic~2", ("origin/v1.2", "topic~2", None)),
        ("@{u}...", ("@{u}", None, None)),
        ("...topic", ("HEAD", "topic", None)),
        *((path, (None, None, [path])) for path in ("../x", "a/../b", "app/[...id].tsx", "...")),
    ],
)
def test_ranges_are_told_from_paths(words, expected):
    found = review_target(words.split(), staged=False, scope=None, base=None, commit=None)
    assert (found["base"], found["commit"], found["paths"]) == expected


def test_contradictions_are_usage_errors():
    for words, staged in ((["a..b"], False), ([], True)):
        with pytest.raises(click.UsageError):
            review_target(words, staged=staged, scope="branch", base="c", commit=None)


def test_a_branch_in_ci(world):
    world.git("checkout", "-qb", "topic")
    world.commit({"b.py": answering(finding(file="b.py", line=1), verdict="concerns")})
    assert "--base main reviews them" in world.cic("review").stdout.decode()

    done = world.cic("review", "main...HEAD", "--format", "github", "--fail-on", "high")
    assert done.returncode == 0
    assert done.stdout.startswith(b"::warning file=b.py,line=1,endLine=1,title=F1%2C medium::A def")
    assert b"main...topic" in done.stdout
    again = world.cic("result", "--format", "sarif")
    [result] = json.loads(again.stdout)["runs"][0]["results"]
    assert (again.returncode, result["level"]) == (1, "warning")

    wrong = world.cic("review", "--base", "nowhere", "--format", "sarif")
    [run] = json.loads(wrong.stdout)["runs"]
    assert (wrong.returncode, "results" in run, b"invalid_base" in wrong.stderr) == (2, 0, 1)


def test_no_text_becomes_a_workflow_command():
    lines = (review_formats.github(REVIEW) + review_formats.github(FAILED)).splitlines()
    commands = [re.fullmatch(r"::(\w+) ([^:]*)::(.*)", line) for line in lines]

    levels = ["error", "warning", "notice", "warning", "notice", "error", "notice"]
    assert [found[1] for found in commands] == levels
    properties = dict(part.split("=") for part in commands[0][2].split(","))
    assert (unquote(properties["file"]), properties["endLine"]) == (FILE, "3")
    assert unquote(commands[0][3]).startswith(HOSTILE.replace("\r", ""))
    assert ("file=" in commands[1][2], "../made-up" in commands[1][3]) == (False, True)


def test_no_text_becomes_markdown():
    for review in (REVIEW, FAILED):
        html = MarkdownIt("commonmark").render(review_formats.markdown(review))
        outside_code = re.sub(r"(?s)<code[ >].*?</code>", "", html)

        assert "@all" in html
        assert set(re.findall(r"<(\w+)", outside_code)) <= {"h2", "h3", "p", "pre", "ul", "li"}
        assert not re.search("@all|invalid|stop-commands", outside_code)


def test_sarif_places_findings_and_escapes_their_text():
    [run] = json.loads(review_formats.sarif(REVIEW))["runs"]
    placed, unplaced, earlier = run["results"]

    assert placed["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b%2Cc%3A%3Ad%23%C3%A9.py"},
        "region": {"startLine": 3, "endLine": 3},
    }
    assert r"\[l\](http://e.invalid) <img src=x> @all {{0}}" in placed["message"]["text"]
    assert (unplaced["locations"], earlier["level"]) == ([], "note")


@pytest.mark.skipif("CIC_TEST_SARIF_SCHEMA" not in os.environ, reason="needs the schema's path")
@pytest.mark.parametrize("review", [REVIEW, REVIEW | {"findings": []}, FAILED])
def test_sarif_fits_its_schema(review):
    """npm's @microsoft/jest-sarif has it, as lib/schemas/sarif-2.1.0-rtm.5.json."""
    schema = json.loads(Path(os.environ["CIC_TEST_SARIF_SCHEMA"]).read_text())
    log = json.loads(review_formats.sarif(review))

    jsonschema.validate(log, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(log | {"version": "2"}, schema)
