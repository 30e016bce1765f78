"""An earlier patch meets the user's later work: in `apply`, and in a follow-up."""

import errno
import itertools
import os
import shutil

import pytest

from cic.contract.errors import Failure
from cic.jobs.ledger import read_ledger
from tests.support.trees import contents, everything, numbered, texts
from tests.support.world import write


def edit(line, text, name="f"):
    return f"sed 's/^{line}$/{text}/' {name} > .new; cat .new > {name}; rm .new"


@pytest.fixture(autouse=True)
def files(world):
    world.commit({"f": numbered(), "d/x": "x\n", ".gitignore": "*.log\n"})


@pytest.mark.parametrize(
    ("codex", "user", "name"),
    [("", "", "f"), ("mv f g", "", "g"), ("", "mv f g", "g"), ("chmod +x f", "", "f")],
)
def test_apply_keeps_later_edits_and_stages_nothing(world, bench, codex, user, name):
    run = bench.delegate(f"{edit(3, 'codex')}; {codex}")
    bench.sh(f"{edit(5, 'user')}; chmod 600 f; {user}")
    git_dir = everything(world.repo / ".git")

    assert not bench.apply(run).already_applied
    assert (world.repo / name).read_text() == numbered(l3="codex", l5="user")
    assert {"f", "g"} & texts(world.repo).keys() == {name}
    assert codex == "mv f g" or not (world.repo / name).stat().st_mode & 0o077
    assert everything(world.repo / ".git") == git_dir
    assert bench.apply(run).already_applied


@pytest.mark.parametrize(
    ("codex", "user", "named"),
    [
        (edit(3, "codex"), edit(3, "user"), ["f"]),
        (edit(3, "codex"), "rm f", ["f"]),
        ("mv f g", "rm f", ["f", "g"]),
        ("echo c > n", "mkdir n; echo u > n/u", ["n"]),
        ("mkdir n; echo c > n/c", "echo u > n", ["n/c"]),
        ("rm -r d; echo c > d", "touch d/build.log", ["d"]),
        ("echo c > n", "echo u > n; echo n >> .gitignore", ["n"]),
    ],
)
def test_a_conflict_changes_nothing_and_names_the_files(world, bench, codex, user, named):
    run = bench.delegate(f"echo more >> a.txt; {codex}")
    bench.sh(user)
    before = everything(world.repo)

    with pytest.raises(Failure) as raised:
        bench.apply(run)
    assert (raised.value.error.code, raised.value.error.conflicts) == ("apply_conflict", named)
    assert everything(world.repo) == before


def test_a_write_that_fails_at_any_step_is_rolled_back(world, bench, monkeypatch):
    bench.sh("mkdir empty; chmod 700 d")
    run = bench.delegate(
        "rm -r a.txt d; mkdir -p a.txt empty n/n; echo 1 | tee a.txt/n empty/n f n/n/n; ln -s f d"
    )
    before, failures = everything(world.repo), 0

    def failing(real):
        def call(source, *rest, **options):
            if ".cic-apply" in f"{source}{rest}" and next(steps) == failures:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return real(source, *rest, **options)

        return call

    for module, name in ((shutil, "copy"), (shutil, "move"), (os, "replace")):
        monkeypatch.setattr(module, name, failing(getattr(module, name)))
    while True:
        steps = itertools.count()
        try:
            bench.apply(run)
            break
        except Failure as failure:
            error, failures = failure.error, failures + 1
        assert (error.code, "No space left" in error.message) == ("worktree_error", True)
        assert everything(world.repo) == before
        assert not read_ledger(run.folder)
    assert failures > 10
    assert contents(world.repo) == run.left


def test_a_revision_applies_whether_or_not_the_first_patch_was(world, bench):
    first = bench.delegate(edit(3, "first"))
    second = bench.delegate(edit("first", "second"), follows=first)
    assert "-3\n+second\n" in second.result.diff
    bench.apply_by_hand(first)
    bench.apply(second)

    assert texts(world.repo)["f"] == numbered(l3="second")


def test_a_follow_up_sees_that_new_files_were_applied_and_never_a_secret(world, bench):
    first = bench.delegate("echo new > n; echo KEY= > .env")
    bench.apply_by_hand(first)
    assert bench.apply(first).already_applied
    write(world.repo, {".env": "KEY=real\n"})
    second = bench.delegate("echo more >> n", follows=first, untracked="exclude")

    assert ".env" not in second.seen
    bench.apply_by_hand(second)
    assert texts(world.repo)["n"] == "new\nmore\n"


def test_a_follow_up_after_a_clash_an_apply_and_an_undo(world, bench):
    first = bench.delegate(f"{edit(3, 'codex')}; echo more >> a.txt")
    bench.sh(edit(3, "user"))
    clashed = bench.delegate(follows=first)
    assert clashed.result.patch.files == ["a.txt"]
    assert "was kept: f." in clashed.prompt
    assert "was kept: f." in clashed.result.notes[0]

    world.git("checkout", ".")
    bench.apply(first)
    world.git("checkout", "a.txt")
    assert bench.delegate(follows=first).result.patch is None
    world.git("checkout", ".")
    assert bench.delegate(follows=first).result.patch.files == ["a.txt", "f"]


def test_a_read_only_folder_or_an_unreadable_file_loses_nothing(world, bench):
    run = bench.delegate("echo more >> a.txt; echo more >> d/x; echo n > n; chmod 0 n")
    (world.repo / "d").chmod(0o500)
    if os.access(world.repo / "d", os.W_OK):
        pytest.skip("modes do not bind this user")
    before = everything(world.repo)

    with pytest.raises(Failure) as raised:
        bench.apply(run)
    assert raised.value.error.conflicts == ["d/x"]
    assert everything(world.repo) == before
    (world.repo / "d").chmod(0o700)
    assert bench.apply(run).files == ["a.txt", "d/x", "n"]


def test_a_patch_is_carried_only_to_its_own_repository(world, bench):
    run = bench.delegate("echo more >> a.txt")
    bench.sh("git init -q ../other")
    with pytest.raises(Failure, match="pass it as workspace_root"):
        bench.delegate(follows=run, cwd=world.top / "other")
