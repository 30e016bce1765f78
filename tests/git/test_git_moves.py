"""Codex uses git in its copy. The patch holds its edits alone, and nothing that it made is lost."""

import os
from pathlib import Path

import pytest

from cic.codex.scripted_model import script
from tests.support.trees import numbered, texts
from tests.support.world import write

EDIT = "sed 's/^3$/codex/' f > .new; cat .new > f; rm .new; echo c > c"
COMMIT = "git add -A; git commit -qm work"


@pytest.fixture(autouse=True)
def work_in_progress(world):
    """The user is on a feature branch, with an edit and a new file that are not committed."""
    world.commit({"f": numbered()})
    world.git("checkout", "-qb", "other")
    world.commit({"theirs": "t\n"})
    world.git("checkout", "-qb", "feature", "main")
    world.commit({"feature": "f\n"})
    write(world.repo, {"f": numbered(l20="user"), "mine": "m\n"})


def saved(run):
    return {e.path: Path(e.saved_at).read_text() for e in run.result.not_in_patch if e.saved_at}


@pytest.mark.parametrize(
    "moves",
    [
        f"git checkout -qb fix main; {EDIT}",
        f"git checkout -qb fix feature; {EDIT}; {COMMIT}",
        f"git checkout -q other; {EDIT}; {COMMIT}",
        f"git checkout -q --detach main; {EDIT}; {COMMIT}; git gc -q; rm -r .git/logs || :",
        f"git reset -q --hard HEAD~1; {EDIT}",
        f"{EDIT}; git reset -q HEAD~2; {COMMIT}",
        f"{EDIT}; git add -A; git commit -q --amend -m all",
        f"{EDIT}; git stash -qu; git checkout -q main; git stash pop -q",
        f"{EDIT}; git stash -qu; git stash apply -q",
        f"git checkout -qb fix; {EDIT}; {COMMIT}; git checkout -q -; git merge -q fix",
        f"git switch -q --orphan fresh; git checkout cic-scratch -- f; {EDIT}",
    ],
)
def test_the_patch_holds_codexs_edits_alone(world, bench, moves):
    before = texts(world.repo)
    run = bench.delegate(moves)

    assert (run.result.patch.files, run.uncarried) == (["c", "f"], {})
    bench.apply_by_hand(run)
    assert texts(world.repo) == before | {"f": numbered(l3="codex", l20="user"), "c": "c\n"}


@pytest.mark.parametrize("move", ["git merge -q other", "git rebase -q other"])
def test_a_merge_or_rebase_is_an_edit(bench, move):
    assert bench.delegate(move).result.patch.files == ["theirs"]


def test_after_a_soft_reset_an_edit_of_the_users_lines_is_kept(world, bench):
    run = bench.delegate("git reset -q --soft main; echo c > mine; sed -i.x s/user/c/ f; rm f.x")
    bench.apply(run)

    assert (texts(world.repo)["mine"], texts(world.repo)["f"]) == ("c\n", numbered(l20="c"))


def test_an_edit_that_clashes_with_work_codex_moved_off_is_saved(world, bench):
    run = bench.delegate("git checkout -q main; echo c > c; sed -i.x s/^20$/codex/ f; rm f.x")

    assert (run.result.patch.files, run.uncarried) == (["c"], {"f": "conflict"})
    assert "-20\n+codex\n" in saved(run)["f"]
    assert "Codex moved to commit" in run.result.notes[0]
    second = bench.delegate("git stash pop || grep codex f", follows=run)
    assert b"codex" in second.output


@pytest.mark.parametrize(
    ("leave", "name", "reason", "resume"),
    [
        ("git stash -qu", "stash@{0}", "stash", "git stash pop"),
        (f"git switch -qc fix; {COMMIT}; git switch -q -", "fix", "branch", "git merge fix"),
        (f"{COMMIT}; git switch -q main", "cic-scratch", "branch", "git merge cic-earlier"),
    ],
)
def test_work_left_elsewhere_is_saved_and_a_follow_up_finds_it(
    world, bench, leave, name, reason, resume
):
    first = bench.delegate(f"{EDIT}; {leave}")
    assert (first.result.patch, first.uncarried) == (None, {name: reason})
    world.git("apply", "--check", first.result.not_in_patch[0].saved_at)
    assert "user" not in saved(first)[name]

    write(world.repo, {"f": numbered(l10="later", l20="user")})
    idle = bench.delegate(follows=first)
    assert [*idle.uncarried.values()] == [reason]
    last = bench.delegate(resume, follows=idle)

    assert resume.split()[-1].replace("pop", "stash@{0}") in last.prompt
    assert (last.result.patch.files, last.uncarried) == (["c", "f"], {})
    bench.apply(last)
    assert texts(world.repo)["f"] == numbered(l3="codex", l10="later", l20="user")


def test_every_stash_and_a_detached_commit_are_saved(bench):
    run = bench.delegate(
        "for n in 1 2; do echo $n > s$n; git stash -qu; done; git checkout -q --detach; "
        f"echo d > d; {COMMIT}; git checkout -q cic-scratch; echo e > e"
    )

    assert run.result.patch.files == ["e"]
    assert [text.split()[2] for text in saved(run).values()] == ["a/s2", "a/s1", "a/d"]


@pytest.mark.parametrize(
    "damage",
    [
        "rm -r $G/objects",
        "o=$(git rev-parse stash^3:s); rm $G/objects/$(echo $o | sed 's,..,&/,') < /dev/null",
        "rm $G/HEAD $G/logs/HEAD; mkfifo $G/HEAD $G/logs/HEAD $G/refs/heads/x",
        "echo junk | tee $G/config $G/packed-refs $G/refs/stash $G/logs/refs/stash",
        "for o in $G/objects/??/*; do chmod +w $o; echo junk > $o; done",
    ],
)
def test_a_damaged_git_directory_costs_no_edit(bench, damage):
    run = bench.delegate(
        f"echo s > s; git stash -qu; {EDIT}; {COMMIT}; G=$(git rev-parse --git-dir); {damage}"
    )

    assert run.result.patch.files == ["c", "f"]


def test_a_huge_file_in_a_stash_is_only_named(bench):
    run = bench.delegate("echo s > s; head -c 70000000 /dev/zero > log; git stash -qu; echo > e")

    assert run.result.patch.files == ["e"]
    assert run.uncarried == {"stash@{0}": "stash", "stash@{0}:log": "too_large"}
    assert saved(run)["stash@{0}"].count("diff --git") == 1


def test_codexs_refs_cannot_name_another_repositorys_objects(world, bench):
    bench.sh("git init -q ../private")
    hidden = world.commit({"hidden": "hidden\n"}, cwd=world.top / "private")
    run = bench.delegate(
        f"G=$(git rev-parse --git-dir); echo {hidden} > $G/refs/heads/x; "
        f"echo '{world.top}/private/.git/objects' >> $G/objects/info/alternates"
    )

    assert (run.uncarried, saved(run)) == ({"x": "branch"}, {})


def test_a_stash_around_a_test_works_in_the_real_sandbox(world, in_process_server):
    write(world.home, {".config/git/ignore": "global*\n"})
    write(world.repo, {"global.txt": "", **{f"global/{n}": "" for n in range(1100)}})
    os.symlink("private", world.repo / ".agents")
    world.commit({".gitignore": "build/\n", "tracked.pem": "x\n", "private/x": "x\n"})
    write(world.repo, {".env": "K=1\n", "new/.env": "K=2\n", "node_modules/a/i.js": "1"})
    write(world.repo, {"later.key": "k\n", **{f"build/{n}": "" for n in range(1100)}})
    world.git("init", "-q", "nested")
    server = in_process_server(deny_read="private,absent")
    edit = f"mkdir d; echo n > d/n; {EDIT}"
    task = script({"sh": f"{edit}; git stash -u && test ! -e c && git stash pop && echo ok > ok"})
    first = server.call("codex_delegate", task=task)
    assert (first["patch"]["files"], first["not_in_patch"]) == (["c", "d/n", "f", "ok"], [])

    stash = script({"sh": "git stash -u"})
    second = server.call("codex_delegate", task=stash, follow_up=first["meta"]["job_id"])
    assert (second["patch"], second["not_in_patch"][0]["reason"]) == (None, "stash")
    pop = script({"sh": "git checkout -b fix feature && git checkout - && git stash pop"})
    third = server.call("codex_delegate", task=pop, follow_up=second["meta"]["job_id"])
    assert third["patch"]["sha256"] == first["patch"]["sha256"]
