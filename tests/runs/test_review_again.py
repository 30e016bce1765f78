"""A follow-up review answers for each earlier finding."""

import json

from cic.runs.review.answers import PassAnswer
from tests.support.reviews import answering, block, finding, last_prompt
from tests.support.world import write


def test_no_pass_stands_until_each_grave_finding_is_called_fixed(world, in_process_server, model):
    server, last = in_process_server(), None

    def review(*findings, **statuses):
        nonlocal last
        earlier = [{"id": name, "status": status} for name, status in statuses.items()]
        context = answering(
            *findings, verdict="pass", **({"earlier_findings": earlier} if last else {})
        )
        result = server.call("codex_review_changes", follow_up=last, extra_context=context)
        last = result["meta"]["job_id"][:8]
        ids = [one["id"] for one in result["findings"]]
        return result["verdict"], ids, {e["id"]: e["status"] for e in result["earlier_findings"]}

    world.commit({".env": "A=1\n"})
    write(world.repo, {"x.py": "first\n", "same.py": "same\n"})
    grave = finding(severity="high", title="Loses data", file="x.py", line=1)
    minor = finding(severity="low", title="Odd name", file="x.py", line=1)
    assert review(minor, grave) == ("concerns", ["F1", "F2"], {})

    write(world.repo, {"x.py": "second\n", ".env": "A=local-value\n"})
    assert review(F1="open") == ("concerns", [], {"F1": "open", "F2": "unanswered"})
    since = block(last_prompt(model), "since")
    assert "-first\n+second" in since
    assert ("same.py" in since, ".env" in since, model.was_sent("local-value")) == (0, 1, 0)
    assert "F1 (high) x.py:1 Loses data" in block(last_prompt(model), "earlier")

    world.git("checkout", ".env")
    assert review(F9="fixed", F2="fixed") == ("unknown", [], {"F1": "unanswered", "F2": "fixed"})
    assert review(grave, F1="fixed") == ("concerns", ["F1"], {"F1": "open"})
    assert block(last_prompt(model), "since") == "Nothing."
    assert review(minor, f1="fixed") == ("pass", ["F3"], {"F1": "fixed"})


def test_answering_for_earlier_findings_hides_no_repeated_key():
    earlier = json.dumps([{"id": "F1", "status": "fixed"}])
    text = (
        f'{{"findings": [{json.dumps(finding())}], "findings": [], "earlier_findings": {earlier}}}'
    )
    answer = PassAnswer.parse(text, str)

    assert (len(answer.parsed.findings), len(answer.earlier)) == (1, 1)
    assert "repeats a key" in answer.parsed.flaws[0]
