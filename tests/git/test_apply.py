"""Applying, committing, undoing and discarding a stored job's patch, as tools and as commands."""

import html
import json
import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cic.codex.scripted_model import script
from tests.support.stored_jobs import stored_delegate
from tests.support.trees import everything, numbered, texts
from tests.support.world import CIC, until, write

EDITS = "sed -i.x 's/^3$/codex/' f; rm f.x; mv d/x d/y; echo n > new"


@pytest.fixture(autouse=True)
def files(world):
    world.commit({"f": numbered(), "d/x": "x\n", ".gitignore": "*.log\n"})


@pytest.fixture
def job(bench):
    return stored_delegate(bench, EDITS)


@pytest.fixture
def server(in_process_server):
    return in_process_server(allow_apply=1)


def cic(world, *arguments, **options):
    return json.loads(world.cic(*arguments, "--json", **options).stdout)


def code(envelope):
    return envelope["error"]["code"]


def test_paths_apply_some_files_and_the_rest_stay_pending(world, server, job):
    before = texts(world.repo)
    assert code(server.call("codex_apply", job_id=job, paths=["f", "typo"])) == "invalid_paths"
    assert texts(world.repo) == before

    some = server.call("codex_apply", job_id=job, paths=["d/y"])
    assert (some["files"], some["pending"]) == (["d/x", "d/y"], ["f", "new"])
    assert server.call("codex_job_list")["jobs"][0]["headline"].endswith("partly applied")
    assert server.call("codex_apply", job_id=job, paths=[":!n*"])["files"] == ["f"]
    assert server.call("codex_apply", job_id=job)["state"] == "applied"

    assert server.call("codex_apply", job_id=job, undo=True, paths=["f"])["pending"] == ["f"]
    assert texts(world.repo)["f"] == numbered()
    assert server.call("codex_apply", job_id=job, undo=True)["state"] == "pending"
    assert texts(world.repo) == before
    assert code(server.call("codex_apply", job_id=job, undo=True)) == "no_patch"


def test_undo_keeps_later_edits_and_permissions_or_changes_nothing(world, bench, server):
    write(world.repo, {"private": "p\r\n", ".gitattributes": "private text\n"})
    (world.repo / "private").chmod(0o600)
    job = stored_delegate(
        bench, f"{EDITS}; rm private; echo new >> .gitignore; mkdir e; echo > e/e"
    )
    server.call("codex_apply", job_id=job)
    write(world.repo, {"f": numbered(l3="codex", l9="user"), "e/e": "the user's\n"})
    before = everything(world.repo)

    refused = server.call("codex_apply", job_id=job, undo=True)["error"]
    assert (refused["conflicts"], everything(world.repo)) == (["e/e"], before)
    assert "follow_up" not in refused["repair"]["alternative"]

    write(world.repo, {"e/e": "\n"})
    assert server.call("codex_apply", job_id=job, undo=True)["undone"]
    assert texts(world.repo)["f"] == numbered(l9="user")
    assert not (world.repo / "e").exists()
    assert texts(world.repo)["private"] == "p\r\n"
    assert (world.repo / "private").stat().st_mode & 0o777 == 0o600


def test_a_branch_holds_codexs_edits_alone_and_no_file_or_index_changes(world, bench, server):
    write(world.repo, {"f": numbered(l20="unstaged"), "staged": "s\n"})
    world.git("add", "staged")
    job = stored_delegate(bench, EDITS, task="Fix line three\n\nAnd more.", summary="Fixed it.")
    write(world.repo / ".git/hooks", {"reference-transaction": "#!/bin/sh\nexit 1\n"})
    (world.repo / ".git/hooks/reference-transaction").chmod(0o755)
    before, index = texts(world.repo), (world.repo / ".git/index").read_bytes()

    for name in ("main", "a..b", "-x", "HEAD", "main/x"):
        assert not server.call("codex_apply", job_id=job, branch=name)["ok"]
    made = server.call("codex_apply", job_id=job, branch="codex/fix")

    assert (texts(world.repo), (world.repo / ".git/index").read_bytes()) == (before, index)
    assert (made["commit"], made["state"]) == (world.git("rev-parse", "codex/fix"), "applied")
    assert (
        world.git("log", "--format=%an|%B", "main..codex/fix") == "Test|Fix line three\n\nFixed it."
    )
    assert world.git("show", "codex/fix:f") == numbered(l3="codex").strip()
    assert world.git("diff", "--name-only", "main", "codex/fix").split() == ["d/y", "f", "new"]
    world.git("fsck", "--strict")
    assert server.call("codex_apply", job_id=job, undo=True)["state"] == "pending"
    assert world.git("branch") == "* main"


def test_a_branch_is_refused_where_the_edits_need_uncommitted_work(world, bench, server):
    write(world.repo, {"draft": "d\n"})
    job = stored_delegate(bench, f"{EDITS}; echo more >> draft")

    assert server.call("codex_apply", job_id=job, branch="b")["error"]["conflicts"] == ["draft"]
    assert world.git("branch") == "* main"
    assert server.call("codex_apply", job_id=job, branch="b", paths=[":!draft"])["pending"]
    world.git("switch", "-q", "b")
    assert "checked out" in server.call("codex_apply", job_id=job, undo=True)["error"]["message"]


def test_with_no_job_the_command_takes_the_newest_pending_patch(world, bench, job):
    newer = stored_delegate(bench, "echo 1 > d/one; echo 2 > beef")
    assert code(cic(world, "apply", "0123abcd9")) == "job_not_found"
    write(world.repo, {job[:2]: ""})
    assert "both a job and a file" in cic(world, "apply", job[:2])["error"]["message"]

    assert cic(world, "apply", "one", cwd=world.repo / "d")["files"] == ["d/one"]
    assert cic(world, "apply", "./beef")["job_id"] == newer
    assert b"Applied in" in world.cic("apply").stdout
    assert code(cic(world, "apply")) == "no_patch"
    assert cic(world, "apply", "--undo")["job_id"] == job
    assert b"Still pending:\n  d/x" in world.cic("apply", job[:8], "f").stdout
    assert world.cic("discard", job[:8]).stdout == f"Discarded job {job[:8]}.\n".encode()
    assert [path.name for path in world.jobs.iterdir()] == [newer]


def test_it_applies_in_the_worktree_where_the_user_stands(world, server, job):
    other, before = world.top / "other", texts(world.repo)
    world.git("worktree", "add", "-q", str(other))
    assert cic(world, "apply", cwd=other)["root"] == str(other)
    assert (texts(other)["new"], texts(world.repo)) == ("n\n", before)
    assert str(other) in cic(world, "apply", job, "--undo")["error"]["message"]

    world.run("git", "init", "-q", "../unrelated")
    assert cic(world, "apply", job, cwd=world.top / "unrelated")["root"] == str(world.repo)
    assert texts(world.repo) == texts(other)


def test_a_clients_job_in_a_worktree_stays_there_until_that_is_removed(world, bench, server):
    inner = world.repo / "inner.log"
    world.git("worktree", "add", "-q", str(inner))
    job = stored_delegate(bench, EDITS, cwd=inner)
    assert server.call("codex_apply", job_id=job, paths=["new"])["root"] == str(inner)

    world.git("worktree", "remove", "--force", str(inner))
    assert [one["job_id"] for one in server.call("codex_job_list")["jobs"]] == [job]
    assert server.call("codex_apply", job_id=job)["files"] == ["d/x", "d/y", "f", "new"]


def test_a_patch_needs_nothing_that_git_can_prune(world, bench, server):
    world.commit({"f": numbered(l1="old"), "gone/deep/g": "g\n", "d/x": numbered()})
    job = stored_delegate(bench, f"{EDITS}; echo more >> a.txt")
    bench.sh("rm -r .git gone; git init -q; mv a.txt b.txt")
    world.commit({"f": numbered(l1="new"), "more": "m\n"})

    assert server.call("codex_apply", job_id=job)["files"] == ["b.txt", "d/x", "d/y", "f", "new"]
    assert texts(world.repo)["f"] == numbered(l1="new", l3="codex")
    bench.sh("rm -r .git; git init -q; git add -A")
    assert server.call("codex_apply", job_id=job, undo=True)["ok"]
    assert texts(world.repo)["f"] == numbered(l1="new")


def test_the_apply_command_merges_marks_and_survives_html_escaping(world, bench, server):
    world.repo = world.repo.rename(world.top / "R&D <it's>")
    server.roots[:] = [world.repo]
    job = stored_delegate(bench, EDITS)
    write(world.repo, {"f": numbered(l5="user")})
    patch = server.call("codex_job_result", job_id=job)["patch"]
    assert (patch["applies_cleanly"], patch["state"]) == (True, "pending")

    bare = {"PATH": world.env["PATH"], "HOME": world.env["HOME"]}
    world.run("sh", "-c", html.escape(patch["apply_command"], quote=False), cwd="/", env=bare)
    assert texts(world.repo)["f"] == numbered(l3="codex", l5="user")

    write(world.repo, {"f": numbered(l3="edited again")})
    assert server.call("codex_job_result", job_id=job)["patch"]["state"] == "applied"
    assert b"applied. `cic apply" in world.cic("result", job).stdout
    assert server.call("codex_apply", job_id=job)["already_applied"]


def test_applies_at_once_take_turns(world, bench, in_process_server):
    edits = [f"sed -i.x 's/^{n}$/e/' f; rm f.x; echo > n{n}" for n in (3, 9, 15, 21, 27)]
    *here, there = [stored_delegate(bench, edit) for edit in edits]
    server = in_process_server(allow_apply=1)

    with ThreadPoolExecutor() as pool:
        command = subprocess.Popen([CIC, "apply", there], cwd=world.repo, env=world.env)
        while command.poll() is None:
            for undo in (False, True):
                calls = [pool.submit(server.call, "codex_apply", job_id=j, undo=undo) for j in here]
                assert [call.result()["ok"] for call in calls] == [True] * 4

    assert command.returncode == 0
    assert texts(world.repo)["f"] == numbered(l27="e")
    assert world.git("status", "--short").split() == ["M", "f", "??", "n27"]


def test_a_file_that_is_saved_during_an_apply_is_not_overwritten(world, server, job, monkeypatch):
    def copy(*arguments, **options):
        time.sleep(0.02)  # The file system's clock is coarse.
        write(world.repo, {"f": "typed\n"})
        return real(*arguments, **options)

    real = shutil.copy
    monkeypatch.setattr(shutil, "copy", copy)

    assert "being written to: f" in server.call("codex_apply", job_id=job)["error"]["message"]
    assert world.git("status", "--short") == "M f"


def test_a_full_disk_is_named_as_the_cause(world, bench):
    job = stored_delegate(bench, f"{EDITS}; head -c 900000 /dev/zero > large")
    small = world.top / "small"
    small.mkdir()
    steps = f"""mount -t tmpfs -o size=512k tmpfs {small} || exit 77
        git clone -q . {small}; cd {small}; {CIC} apply -C . {job}; git status --short --ignored"""
    done = world.run("sh", "-c", 'exec unshare -rm sh -c "$0"', steps, check=False)
    if done.returncode:
        pytest.skip("cannot mount a small disk")

    assert done.stderr.startswith(b"worktree_error: Nothing was changed. large cannot be written")
    assert (b"No space left" in done.stderr, b"follow" in done.stderr) == (True, False)
    assert done.stdout == b""


def test_applying_warns_of_a_failed_check_and_a_follow_up_and_settles_rivals(world, server):
    task = script({"sh": "echo 1 > n"})
    first = server.call("codex_delegate", task=task, verify="exit 3", attempts=2)
    best, rival = (one["job_id"] for one in first["attempts"])
    more = script({"sh": "echo 2 >> n"})
    second = server.call("codex_delegate", task=more, follow_up=best, verify="true")["meta"]

    done = server.call("codex_apply", job_id=first["meta"]["job_id"])
    assert done["notes"] == [
        "On this patch, verify failed (exit 3).",
        f"This patch was replaced by a follow-up, job {second['job_id'][:8]}.",
    ]
    assert server.call("codex_job_result", job_id=rival)["patch"]["state"] == "settled"
    server.call("codex_apply", job_id=best, undo=True)
    assert server.call("codex_job_result", job_id=rival)["patch"]["state"] == "pending"

    server.call("codex_apply", job_id=second["job_id"])
    assert server.call("codex_job_result", job_id=rival)["patch"]["state"] == "settled"
    server.call("codex_apply", job_id=second["job_id"], undo=True)
    server.call("codex_apply", job_id=second["job_id"], discard=True)
    assert server.call("codex_job_result", job_id=best)["patch"]["state"] == "pending"
    server.call("codex_apply", job_id=first["meta"]["job_id"], discard=True)
    assert not os.listdir(world.jobs)


@pytest.mark.parametrize(
    "move", [os.rename, lambda a, b: (shutil.copytree(a, b), shutil.rmtree(a))]
)
def test_a_repository_moved_during_a_job_applies_and_continues_from_its_new_place(world, move):
    task = script({"sh": EDITS}, {"sh": "sleep 987"})
    job = cic(world, "delegate", "--background", task)["job_id"]
    until(lambda: "sleep 987 " in world.processes().values())
    old, world.repo = world.repo, world.top / "moved"
    move(old, world.repo)
    assert code(cic(world, "apply", job, cwd=world.top)) == "job_running"
    world.cic("cancel", job, cwd=world.top)
    if move is not os.rename:  # Nothing leads from the old folder to a copy.
        assert "new place" in cic(world, "result", job, cwd=world.top)["error"]["message"]
        assert not cic(world, "delegate", "--follow-up", job, cwd=world.top)["ok"]

    second = cic(world, "delegate", "--follow-up", job, script({"sh": "echo m >> new"}))
    assert second["patch"]["files"] == ["d/x", "d/y", "f", "new"]
    assert "is partial" in cic(world, "apply", job)["notes"][0]

    world.repo = world.repo.rename(world.top / "again")
    world.run("sh", "-c", second["patch"]["apply_command"])
    assert texts(world.repo)["new"] == "n\nm\n"
