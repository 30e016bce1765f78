"""The command as a person uses it from day to day."""

import io
import json
import os
import re

import pytest

from cic.cli.terminal import draw_on_terminal
from cic.cli.text import markdown
from cic.cli.wording import for_people
from cic.codex.scripted_model import script
from tests.support.reviews import answering, finding
from tests.support.stored_jobs import stored_delegate
from tests.support.terminal import Terminal
from tests.support.world import CIC, until, write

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
    offers = {"steer ": f"plain,{job[:8]}", f"apply {job} ": "file,", "jobs -C s": "dir,s"}
    for words, offer in (offers | {"review s": "file,s"}).items():
        typed |= {"COMP_WORDS": f"cic {words}", "COMP_CWORD": str(words.count(" ") + 1)}
        assert world.cic(env=typed).stdout.decode() == f"{offer}\n"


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


def test_a_findings_prose_is_rendered_and_its_evidence_stays_as_typed(world):
    write(world.repo, {"a.txt": "two\n"})
    fix = "Call `close`, " + "then go on " * 6 + "\n\n```py\nif a:\n    b()\n```"
    found = finding(evidence="# note\n    **options", risk="It **leaks**.", recommendation=fix)
    answer = answering(found, next_steps=["Run `make`."])
    shown = on_a_terminal(world, "review", "--context", answer)
    rows = [row.rstrip() for row in shown.splitlines()]

    for row in ("  evidence # note", " " * 15 + "**options", "  risk     It leaks.", "  Run make."):
        assert row in rows
    assert {" " * 11 + "go on then go on then go on", " " * 12 + "if a:", " " * 16 + "b()"} <= {
        *rows
    }


def test_rendering_loses_no_part_of_a_name(world):
    names = ["pkg/__init__.py", "2*3*4", "**/*.py or **/*.js", "_private_"]
    table = f"| a | b |\n|---|---|\n| {'x' * 70} | {'z' * 70} |"
    summary = f"{' '.join(names)} *and* **so**\n\n{table}"
    shown = on_a_terminal(world, "consult", script({"say": {"summary": summary}}))

    assert f"{' '.join(names)} and so" in " ".join(shown.split())
    assert shown[shown.index(" and so") :].count("z") >= 70


@pytest.mark.parametrize(
    "text",
    [
        r'Match r"^\d+\.\(x\)$" in C:\me\.config, and &lt;',
        'Call handlers[name](request, "x") or ![alt](a.png) too',
        "COUNT(*), SUM(*) and [a-z]*[0-9]*",
        "[key]: string",
        "2. second\n5. fifth",
        "Change:\n- return a\n+ return b",
        "Replace\n    if x:\n        y()",
        "| a | b |\n|---|---|\n| `x || y` | kept |",
        "```return x if a\nnext\n```",
    ],
)
def test_code_that_only_looks_like_markdown_stays_as_typed(text):
    draw_on_terminal([markdown(text)], stream := io.StringIO(), may_page=False)

    assert [row.rstrip() for row in stream.getvalue().splitlines()] == text.splitlines()


def test_indented_code_keeps_its_shape_and_bold_code_is_bold():
    text = "Then **`--flag`** and **.env**:\n\n    if x:\n        y()\n    z()"
    draw_on_terminal([markdown(text)], stream := io.StringIO(), may_page=False)
    rows = [row.rstrip() for row in stream.getvalue().splitlines() if row.strip()]

    assert rows == ["Then --flag and .env:", " if x:", "     y()", " z()"]


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
def test_an_unreadable_store_is_an_error_and_not_an_empty_list(world):
    world.cic("consult", "Hello?")
    (world.state / "cic").chmod(0)
    done = world.cic("jobs")
    (world.state / "cic").chmod(0o700)

    assert (done.returncode, b"store_unavailable" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("words", "files"),
    [(["."], 2), (["a.txt"], 1), (["../a.txt", "./b"], 2), ([":!b"], 2), (["sub/b"], 1)],
)
def test_a_reviews_paths_start_in_the_current_folder_or_else_at_the_root(world, words, files):
    write(world.repo, {"a.txt": "two\nlines\n", "sub/a.txt": "one\n", "sub/b": "one\n"})
    done = world.cic("review", "--dry-run", "--json", *words, cwd=world.repo / "sub")
    size = json.loads(done.stdout)["context_summary"]

    has_the_roots = words[0] in ("../a.txt", ":!b")
    assert (size["files_changed"], size["lines_added"]) == (files, files + has_the_roots)


@pytest.mark.parametrize("word", [".", "./*.tsx", "page.tsx"])
def test_the_current_folders_name_is_no_glob(world, word):
    write(world.repo, {"app/[id]/page.tsx": "one\n", "app/i/page.tsx": "two\nlines\n"})
    done = world.cic("review", "--dry-run", "--json", word, cwd=world.repo / "app/[id]")

    assert json.loads(done.stdout)["context_summary"]["lines_added"] == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["mian...HEAD"], "The range's start names no commit"),
        (["main...mian"], "The range's end names no commit"),
        (["--base", "mian"], "--base names no commit"),
        (["--staged", "--base", "main"], "--staged contradicts --base"),
        (["--staged", "main...HEAD"], "--staged contradicts a range"),
    ],
)
def test_an_error_names_what_was_typed(world, words, message):
    assert message in world.cic("review", *words).stderr.decode()


def test_status_names_a_mistake_in_the_projects_file(world):
    write(world.repo, {".cic.toml": '\nverfy = "make"\n', "sub/a": ""})

    assert b".cic.toml, line 2" in world.cic("status", cwd=world.repo / "sub").stdout


def test_a_review_in_a_deleted_folder_is_an_error(world):
    done = world.run("sh", "-c", 'mkdir x; cd x; rmdir ../x; "$0" review .', CIC, check=False)

    assert (done.returncode, b"invalid_workspace_root" in done.stderr) == (2, True)


@pytest.mark.parametrize("later", [False, True], ids=["failed verify", "a later run with no patch"])
def test_apply_asks_for_the_id_of_a_patch_that_may_not_be_meant(world, later):
    check = [] if later else ["--verify", "false"]
    world.cic("delegate", *check, script({"sh": "echo two > a.txt"}))
    if later:
        assert world.cic("delegate", "Do nothing.").returncode == 0
    refused = world.cic("apply")

    assert (refused.returncode, (world.repo / "a.txt").read_text()) == (2, "one\n")
    world.cic("apply", re.findall(r"`cic apply (\w+)`", refused.stderr.decode())[0])
    assert (world.repo / "a.txt").read_text() == "two\n"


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
    said = world.cic("delegate", "--attempts", "9").stderr.decode()
    assert "TASK is required, unless --follow-up is given; --attempts should be less" in said
    assert b"a folder that exists" in world.cic("jobs", "-C", "missing").stderr


def test_the_project_files_keys_are_not_reworded_and_its_verify_counts_in_a_dry_run(world):
    def prompt_bytes():
        return json.loads(world.cic("delegate", "x", "--dry-run", "--json").stdout)["prompt_bytes"]

    without = prompt_bytes()
    write(world.repo, {".cic.toml": 'verify = "make test"'})
    assert prompt_bytes() > without
    assert b"does not try the verify" in world.cic("delegate", "x", "--dry-run").stdout

    write(world.repo, {".cic.toml": 'base = "develop"'})
    assert b"base in .cic.toml, develop," in world.cic("review", "--scope", "branch").stderr

    write(world.repo, {".cic.toml": "max_repairs = 9"})
    assert b"line 1: max_repairs is wrong" in world.cic("delegate", "x").stderr


def test_a_review_of_nothing_says_so_first(world):
    said = world.cic("review").stdout.decode()

    assert said.startswith("verdict unknown; nothing to review\n")
    assert "confidence" not in said


def test_advice_on_a_patch_names_a_command_that_works(world, bench):
    job = stored_delegate(bench, "echo two > a.txt")[:8]
    assert b"`cic jobs` shows" in world.cic("apply", "--undo").stderr
    write(world.repo, {"a.txt": "two\n"})
    assert job.encode() in world.cic("apply").stdout
    assert job.encode() in world.cic("apply", "--undo").stdout
    write(world.repo, {"a.txt": "mine\n"})

    for said in (world.cic("apply").stderr, world.cic("result").stdout):
        assert f"cic delegate --follow-up {job}".encode() in said


def test_a_job_shows_its_phase_and_once_cancelled_all_of_its_work(world):
    edit = f"seq 5000 > long.txt; echo {'word ' * 12} > short.txt"
    world.cic("delegate", "--background", script({"sh": edit}, {"sleep": 60}))
    until(lambda: len(world.model.requests) == 2)
    until(lambda: b"running (working)" in world.cic("jobs").stdout, 10)
    world.cic("cancel")

    shown = on_a_terminal(world, "result", PAGER="sed s/^/paged/")

    assert shown.index("added    long.txt  +5000 -0") < shown.index("paged+5000\n")
    assert "Start a new job" not in shown
    assert re.search(r"\n {14}word", on_a_terminal(world, "log"))


def test_attempts_are_listed_under_their_job_by_short_ids(world):
    world.cic("delegate", "--attempts", "2", "Do it.")

    rows = world.cic("jobs").stdout.decode().splitlines()[::2]

    assert [row.split(" ago")[1].strip() for row in rows] == [
        "Do it.",
        "[1/2] Do it.",
        "[2/2] Do it.",
    ]
    assert f"Attempt 1 is job {rows[1][:8]}.".encode() in world.cic("log").stdout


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
