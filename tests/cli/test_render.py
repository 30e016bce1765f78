import pytest

from cic.cli.render import show
from cic.cli.text import duration
from cic.contract.results import Applied


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.2, "0s"), (45, "45s"), (185, "3m 5s"), (7205, "2h"), (604_800, "7d"), (90_061, "1d 1h")],
)
def test_durations_show_their_two_largest_units(seconds, text):
    assert duration(seconds) == text


def test_escapes_never_reach_the_terminal_and_long_lists_are_cut(capsys):
    files = ["\x1b]0;title\x07name\r", *(f"file{n}" for n in range(40))]

    show(
        Applied(
            job_id="j", root="/r", files=files, already_applied=False, state="applied"
        ).envelope()
    )

    lines = capsys.readouterr().out.split("\n")
    assert lines[1] == "  name"
    assert lines[-2] == "  and 11 more (--json lists them)"


def test_errors_give_advice_in_the_command_lines_own_terms(in_process_server, capsys):
    missing = in_process_server().call("codex_job_result", job_id="abc")
    show(missing)
    show(missing | {"error": missing["error"] | {"code": "thread_busy", "retry_after_ms": 90_000}})

    assert capsys.readouterr().err.split("\n")[1::2] == [
        "`cic jobs --all` lists the jobs.",
        "Try again in 1m 30s.",
    ]
