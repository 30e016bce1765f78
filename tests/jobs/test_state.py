"""Which ending wins, and what an outcome keeps."""

from pathlib import Path

import pytest

from cic.contract.common import Meta
from cic.contract.errors import Failure
from cic.contract.outcome import Outcome
from cic.contract.results import Delegate
from cic.jobs.state import Completion, winning_failure

CANCEL, DEADLINE, LIMIT = "job_cancelled", "job_timeout", "codex_rate_limited"
BLANK, FULL = "invalid_json", "store_unavailable"


@pytest.mark.parametrize(
    ("completion", "causes", "winner"),
    [
        ("ALL", {}, None),
        ("ALL", {"stop": CANCEL}, None),
        ("ALL", {"stop": CANCEL, "answer": BLANK}, BLANK),
        ("ALL", {"stop": DEADLINE, "saving": FULL}, FULL),
        ("PART", {"stop": CANCEL}, CANCEL),
        ("PART", {"stop": DEADLINE}, None),
        ("PART", {"stop": "job_failed"}, None),
        ("PART", {"turn": LIMIT}, None),
        ("NONE", {"turn": LIMIT, "answer": BLANK}, LIMIT),
        ("NONE", {"stop": DEADLINE, "turn": LIMIT}, DEADLINE),
        ("NONE", {"stop": CANCEL, "turn": LIMIT, "saving": FULL}, CANCEL),
    ],
)
def test_which_ending_wins(completion, causes, winner):
    failures = {name: Failure(code, f"{name}.") for name, code in causes.items()}

    won = winning_failure(Completion[completion], **failures)

    assert (won and won.error.code) == winner
    assert ("saving" in causes) == bool(won and won.error.message.endswith("saving."))


def test_a_failure_keeps_its_notes_and_is_read_back_without_the_stranded_tree():
    meta = Meta(cwd="/", isolation="inherit", timeout_seconds=1, job_id="j", session_id="t")
    done = Delegate(tool="codex_delegate", summary="Half.", notes=["Dropped."], meta=meta)
    outcome = Outcome.failed(Failure(LIMIT, "Limit."), done, background=True)

    stored = Outcome(outcome.result, Path("/tree")).envelope()

    assert (stored["summary"], stored["notes"]) == ("Half.", ["Dropped."])
    assert stored["error"]["repair"]["tool"] == "codex_delegate_async"
    assert "kept in /tree" in stored["error"]["message"]
    assert Outcome.parse(stored).envelope() == outcome.envelope()
