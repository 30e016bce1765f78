"""`cic apply`, killed with SIGKILL before each of its steps in the working tree."""

import itertools
import json
import signal
import sys

import pytest

from tests.support.stored_jobs import stored_delegate
from tests.support.trees import numbered, texts
from tests.support.world import write

# The command, which kills itself before its Nth rename, link or deletion of a replaced file.
DYING = """
import os, signal, sys, threading
from cic.cli.entry import main

left, here = int(sys.argv.pop(1)), os.getcwd() + "/"

def count(event, arguments):
    global left
    if event == "os.link" and "NO_LINKS" in os.environ:
        raise PermissionError
    is_step = event in ("os.rename", "os.link", "os.remove")
    if is_step and os.fsdecode(arguments[0]).startswith((here, "old-")):
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)
        left -= 1

threading.settrace(None)  # With an audit hook, coverage's tracer can kill a thread as it starts.
sys.addaudithook(count)
main()
"""
# An edit, a rename, and a file that moves into a folder of its own name.
EDITS = "sed -i.x 's/^3$/codex/' f; rm f.x; mv d/x d/y; mv g h; mkdir g; mv h g/inner"


@pytest.fixture
def job(world, bench):
    world.commit({"f": numbered(), "d/x": numbered(40), "g": "g\n"})
    job_id = stored_delegate(bench, EDITS)
    write(world.repo, {"d/x": numbered(40, l9="uncommitted")})
    return job_id


def was_killed(world, step, *arguments):
    done = world.run(sys.executable, "-c", DYING, str(step), "apply", *arguments, check=False)
    assert done.returncode in (0, -signal.SIGKILL), done.stderr
    return bool(done.returncode)


@pytest.mark.parametrize(
    ("killed", "then", "has_links"),
    [
        ("apply", "apply", True),
        ("apply", "undo", False),
        ("undo", "apply", False),
        ("undo", "undo", True),
    ],
)
def test_either_command_gives_whole_files_after_a_kill(
    world, in_process_server, job, killed, then, has_links
):
    world.env |= {} if has_links else {"NO_LINKS": "1"}  # As on FAT.
    server, files = in_process_server(allow_apply=1), {}

    def do(action):
        done = server.call("codex_apply", job_id=job, undo=action == "undo")
        assert done["ok"], done["error"]
        assert done["state"] == {"apply": "applied", "undo": "pending"}[action]
        # `texts` would also show a staging folder that was left behind.
        assert texts(world.repo) == files.setdefault(action, texts(world.repo))

    files["undo"] = texts(world.repo)
    do("apply")
    if killed == "apply":
        do("undo")
    for step in itertools.count():
        if not was_killed(world, step, job, *["--undo"] * (killed == "undo")):
            break
        do(then)
        if then == killed:
            do("undo" if then == "apply" else "apply")
    assert step >= 7


def test_edits_made_after_the_kill_are_kept(world, job):
    before = texts(world.repo)
    assert was_killed(world, 5, job)
    assert texts(world.repo)["f"] == numbered(l3="codex")
    moved = numbered(40, l9="uncommitted", l20="later")
    write(world.repo, {"f": numbered(l3="rewritten"), "d/y": moved})

    done = json.loads(world.cic("apply", "--undo", "--json").stdout)

    assert texts(world.repo) == before | {"f": numbered(l3="rewritten"), "d/x": moved}
    assert done["notes"][-1].endswith("for your later edits: f.")


def test_a_file_deleted_after_the_kill_stays_deleted(world, job):
    assert was_killed(world, 0, job)
    (world.repo / "f").unlink()

    done = json.loads(world.cic("apply", "--json").stdout)

    assert (done["error"]["conflicts"], (world.repo / "f").exists()) == (["f"], False)


def test_a_conflict_names_what_was_taken_back_before_it(world, bench):
    world.commit({"f": numbered(), "g": numbered()})
    job = stored_delegate(bench, "perl -pi -e 's/^3$/codex/' f g")
    assert was_killed(world, 2, job)
    assert texts(world.repo)["f"] == numbered(l3="codex")
    write(world.repo, {"g": numbered(l3="mine")})

    error = json.loads(world.cic("apply", "--json").stdout)["error"]

    assert (error["code"], texts(world.repo)["f"]) == ("apply_conflict", numbered())
    assert error["message"].endswith("That alone changed: f.")


def test_a_killed_apply_does_not_count_as_done(world, in_process_server, job):
    assert was_killed(world, 0, job)

    done = in_process_server(allow_apply=1).call("codex_apply", job_id=job, paths=["f"])

    assert done["pending"] == ["d/x", "d/y", "g", "g/inner"]
