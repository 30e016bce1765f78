"""The command as a person uses it from day to day."""

import re

import pytest

from cic.cli.wording import for_people
from cic.codex.scripted_model import script
from tests.support.terminal import Terminal
from tests.support.world import CIC

JOB = "3fa9c1d2" + "0" * 24


def on_a_terminal(world, *arguments, **env):
    terminal = Terminal([CIC, *arguments], cwd=world.repo, env=world.env | env, columns=60)
    terminal.finish()
    return re.sub(r"\x1b\[[0-?]*[ -/]*[@-~]", "", terminal.output.decode()).replace("\r", "")


def test_a_background_run_prints_its_id_alone_and_later_commands_need_none(world):
    started = world.cic("consult", "--background", script({"sleep": 1, "say": {"summary": "Yes."}}))
    job = started.stdout.decode()

    assert re.fullmatch(r"[0-9a-f]{32}\n", job)
    assert f"cic watch {job[:8]}".encode() in started.stderr
    assert b"Yes." in world.cic("watch").stdout
    assert b"Yes." in world.cic("result").stdout
    assert b"No job is running" in world.cic("cancel").stderr
    typed = {"_CIC_COMPLETE": "bash_complete", "COMP_WORDS": "cic result ", "COMP_CWORD": "2"}
    assert world.cic(env=typed).stdout.decode() == f"plain,{job[:8]}\n"


def test_prose_is_rendered_and_wrapped_at_words_and_a_long_result_is_paged(world):
    summary = "A **bold** `List<int>` <b>tag</b> [here](https://example.com). " + "Some words. " * 9
    answer = {"summary": summary, "next_steps": ["Then do one more thing. " * 5]}
    shown = on_a_terminal(world, "consult", script({"say": answer}))
    rows = shown[shown.index("A bold") :].splitlines()

    for text in ("A bold List<int> <b>tag</b>", "https://example.com"):
        assert text in shown
    assert [row for row in rows if len(row) > 60 and "codex fork" not in row] == []
    assert " ".join(shown.split()).count("Then do one more thing.") == 5
    assert "paged" not in on_a_terminal(world, "result", PAGER="sed s/^/paged/")
    assert "pagedA bold" in on_a_terminal(world, "result", PAGER="sed s/^/paged/", LINES="4")


def test_stdin_that_would_be_ignored_is_mentioned(world):
    def said(*arguments, stdin):
        return b"--context -" in world.cic(*arguments, "--dry-run", stdin=stdin).stderr

    assert said("review", stdin=b"error: no such file")
    assert not said("review", stdin=b"")
    assert not said("review", "--context", "-", stdin=b"error: no such file")


def test_an_error_names_options(world):
    said = world.cic("review", "--scope", "staged", "--base", "main").stderr.decode()

    assert "--base contradicts --scope staged" in said
    assert "named argument" not in said


@pytest.mark.parametrize(
    ("text", "reworded"),
    [
        (f'pass follow_up="{JOB}".', "pass --follow-up 3fa9c1d2."),
        (
            "max_passes=3 covers it; raise timeout_seconds",
            "--max-passes 3 covers it; raise --timeout",
        ),
        ("wait with codex_job_result", "wait with `cic watch`"),
        (f"see /jobs/{JOB}/a, src/job_id.py or the base commit", None),
    ],
)
def test_rewording(text, reworded):
    assert for_people(text) == (reworded or text)
