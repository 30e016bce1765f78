import json
import os
import signal
import subprocess
import sys
from unittest import mock

import pytest

from cic.cli import commands, entry
from cic.codex.scripted_model import script
from tests.support.terminal import Terminal
from tests.support.world import CIC, until, write

FINDING = {
    "severity": "high",
    "title": "Wrong [bold]number[/bold]",
    "file": "a.txt",
    "line": 2,
    "evidence": "It says\nthree.",
    "recommendation": "Say two.",
}
EDIT_THEN_WAIT = script({"sh": "echo two >> a.txt"}, {"sh": "sleep 60"})


def test_consult_reads_stdin_and_prints_the_envelope(world, model):
    question = "naïve\r\n" + script({"say": {"summary": "Yes."}})

    done = world.cic(
        "consult",
        "-",
        "--json",
        "--effort",
        "High",
        "-C",
        "repo",
        cwd=world.top,
        stdin=question.encode(),
    )

    envelope = json.loads(done.stdout)
    assert (done.returncode, envelope["summary"]) == (0, "Yes.")
    assert envelope["meta"]["cwd"] == str(world.repo)
    assert model.requests[0]["reasoning"]["effort"] == "high"
    assert model.was_sent("naïve\r\n")


def test_review_shows_findings_in_their_code_and_exits_by_its_verdict(world):
    write(world.repo, {"a.txt": "one\nthree\n", "logo.png": b"\x89PNG\0"})
    invented = FINDING | {"severity": "nit", "file": "nowhere.py"}
    answer = script({"say": {"verdict": "fail", "findings": [invented, FINDING]}})

    failed = world.cic("review", "--context", "-", stdin=answer.encode())
    passed = world.cic("review", "a.txt")

    text = failed.stdout.decode()
    assert (failed.returncode, passed.returncode) == (1, 0)
    assert text.index("HIGH  a.txt:2  Wrong [bold]number[/bold]") < text.index(
        "NIT  nowhere.py:2 (no such"
    )
    assert "     1 one\n>    2 three\n" in text
    assert "Not reviewed:\n  logo.png (binary)" in text
    assert passed.stdout.startswith(b"verdict pass; no findings\n")


def test_nothing_to_review_is_no_pass_and_an_error_is_status_2(world, model):
    nothing, bad = world.cic("review"), world.cic("review", "--base", "nope")

    assert (nothing.returncode, bad.returncode) == (1, 2)
    assert b"Nothing to review" in nothing.stdout
    assert (bad.stdout, bad.stderr[:13]) == (b"", b"invalid_base:")
    assert not model.requests


def test_dry_runs_spend_nothing(world, model):
    write(world.repo, {"a.txt": "two\n", "new.txt": "x\n", ".env": "A=1\n"})

    review = world.cic("review", "--dry-run", "--scope", "WORKING_TREE").stdout.decode()
    delegate = world.cic("delegate", "--dry-run", "do", "it").stdout.decode()

    assert "2 files, +2 -1." in review
    assert "1 tracked files, 1 with uncommitted edits" in delegate
    for text in (review, delegate):
        assert "New files included:\n  new.txt" in text
        assert ".env (secret)" in text
    refused = world.cic("review", "--dry-run", "--follow-up", "abcd")
    assert (refused.returncode, b"cannot show a follow-up" in refused.stderr) == (2, True)
    assert not model.requests


def test_a_background_delegate_is_listed_watched_and_applied(world):
    task = script({"sh": "printf '\\ttwo\\n' >> a.txt"})
    started = world.cic("delegate", task, "--background", "--verify", "echo broken; exit 3")
    job = started.stdout.decode()[:6]

    watched, listed = world.cic("watch", job), world.cic("jobs")

    assert (started.returncode, watched.returncode) == (0, 1)
    assert b" one\n+\ttwo\n" in watched.stdout
    assert b"verify failed (exit 3): echo broken; exit 3\n  broken\n" in watched.stdout
    assert listed.stdout.decode().splitlines()[0].split()[1:3] == ["delegate", "done"]
    assert (world.repo / "a.txt").read_text() == "one\n"
    assert b":\n  a.txt\nOn this patch, verify failed (exit 3)" in world.cic("apply", job).stdout
    assert (world.repo / "a.txt").read_text() == "one\n\ttwo\n"


def test_ctrl_c_leaves_a_watched_job_running_and_cancel_stops_it(world):
    job = json.loads(world.cic("delegate", EDIT_THEN_WAIT, "--background", "--json").stdout)[
        "job_id"
    ]
    watcher = Terminal([CIC, "watch", job], cwd=world.repo, env=world.env)
    watcher.expect("working: sleep 60")

    watcher.process.send_signal(signal.SIGINT)

    assert watcher.finish() == 130
    assert b"job_running" in world.cic("result", job).stderr
    assert b"cancelled\n`cic result" in world.cic("cancel", job).stdout
    until(lambda: not world.processes())


def test_ctrl_c_cancels_a_run_and_its_edits_show_in_colour(world):
    running = Terminal([CIC, "delegate", EDIT_THEN_WAIT], cwd=world.repo, env=world.env)
    running.expect("working: sleep 60")

    running.process.send_signal(signal.SIGINT)

    assert running.finish() == 130
    until(lambda: not world.processes())
    job = running.output.decode().split("`cic result ")[1][:8]
    shown = Terminal([CIC, "result", job], cwd=world.repo, env=world.env)
    assert shown.finish() == 2
    assert b"Partial patch of 1 file" in shown.output
    assert b"\x1b[32m+two" in shown.output


def test_status_draws_the_quota_and_fails_when_codex_is_missing(world, in_process_server):
    in_process_server().call("codex_consult", question="Hello?")

    ready, missing = world.cic("status"), world.cic("status", codex_bin="/no/codex")

    assert (ready.returncode, missing.returncode) == (0, 1)
    assert f"5h     {'█' * 21}{'░' * 3}  88% left, resets in " in ready.stdout.decode()
    assert missing.stdout.startswith(b"Not ready: CODEX_IN_CLAUDE_CODEX_BIN")


def test_a_reader_that_has_gone_does_not_change_the_exit_status(world):
    reading, writing = os.pipe()
    os.close(reading)

    done = subprocess.run(
        [CIC, "jobs"], env=world.env, stdout=writing, stderr=subprocess.PIPE, check=False
    )

    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_stdin_is_read_only_once(world):
    done = world.cic("consult", "-", "--context", "-", stdin=b"Why?")

    assert done.returncode == 2
    assert b"only once" in done.stderr


def test_ctrl_c_while_typing_the_question_is_no_verdict(monkeypatch):
    typing = mock.MagicMock(closed=False)
    typing.buffer.read.side_effect = KeyboardInterrupt
    monkeypatch.setattr(sys, "stdin", typing)

    with pytest.raises(SystemExit, match="130"):
        commands.cic(["consult", "-"])


def test_the_servers_start_builds_none_of_the_sdks_unions_and_loads_no_http(world):
    check = (
        "from cic.cli.sdk_imports import trim_sdk; trim_sdk();"
        "import cic.cli.serve, mcp_types, sys;"
        "assert not mcp_types.server_result_adapter.pydantic_complete;"
        "assert not {'uvicorn', 'httpx2', 'cryptography'} & {*sys.modules}"
    )

    world.run(sys.executable, "-c", check)


def test_other_systems_are_refused(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")

    with pytest.raises(SystemExit, match="Linux and macOS only"):
        entry.main()


def test_a_pre_commit_hook_reviews_what_is_being_committed(world, model):
    hook = world.repo / ".git/hooks/pre-commit"
    write(hook.parent, {hook.name: f"#!/bin/sh\nexec '{CIC}' review --scope staged\n"})
    hook.chmod(0o755)
    write(world.repo, {"a.txt": "staged only by commit -a\n"})

    world.git("commit", "-a", "-m", "reviewed")

    assert model.was_sent("+staged only by commit -a")
