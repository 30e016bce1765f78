"""The zoo's verdicts, which need no download."""

from dataclasses import replace

import pytest

from tests.zoo.compare import Comparison
from tests.zoo.runs import Run

PASS = Run(0, "", "80 passed", 10, 12)
FAIL = Run(1, "", "1 failed, 79 passed", 10, 12)
HALF_SKIPPED = replace(PASS, counts="40 passed, 40 skipped")


@pytest.mark.parametrize(
    ("intact", "broken", "changed", "verdict", "faulty_modes"),
    [
        (PASS, FAIL, [], "agrees", []),
        (HALF_SKIPPED, FAIL, [], "differs on intact code: exit 0, 40 passed", ["mounted"]),
        (PASS, Run(None, ""), [], "differs on broken code: no result", ["mounted", "plain"]),
        (PASS, PASS, [], "PASSES ON BROKEN CODE", ["mounted", "plain"]),
        (PASS, FAIL, ["a.txt"], "CHANGES THE USER'S FILES", ["mounted", "plain"]),
    ],
)
def test_verdicts(intact, broken, changed, verdict, faulty_modes):
    for mode in ("mounted", "plain"):
        found = Comparison(mode, PASS, FAIL, intact, broken, changed)
        assert verdict in found.verdict
        assert found.is_fault == (mode in faulty_modes)


@pytest.mark.parametrize(
    ("seconds", "shown"), [(12.9, "12.9 (12.0)"), (13.1, "13.1 (12.0) **slow**")]
)
def test_a_suite_is_slow_past_a_fifth_more_and_a_second(seconds, shown):
    assert (
        Comparison("mounted", PASS, FAIL, replace(PASS, seconds=seconds), FAIL, []).times == shown
    )
