"""Codex starts from what the user sees, in every shape of repository."""

import os
from pathlib import Path

import pytest

from cic.contract.errors import Failure
from cic.git import snapshot
from cic.scratch import pool
from tests.support.trees import contents, texts
from tests.support.world import write

SUBMODULE = """git init -q ../lib; cd ../lib; echo lib > l.txt; git add .; git commit -qm l
cd ../repo; git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm lib"""
CLONE = """git config uploadpack.allowFilter true; git commit -q --allow-empty -m more
mv ../repo ../origin; cd ..; git clone -q {} "file://$PWD/origin" repo; cd repo"""
SHAPES = {
    "no commits": "rm -rf .git; git init -q; git add a.txt",
    "sha256": "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm x",
    "mid-merge": """git checkout -qb side; echo s > a.txt; git rm -q out/o; git commit -qam s
        git checkout -q main; echo m | tee a.txt > out/o; git commit -qam m; ! git merge side""",
    "linked worktree": "mv ../repo ../main; cd ../main; git worktree add -q ../repo",
    "shallow": CLONE.format("--depth=1"),
    "partial and sparse": CLONE.format("--filter=blob:none --sparse")
    + "; git sparse-checkout set in",
    "sparse index": "git sparse-checkout set --sparse-index in",
    "split index": "git config core.splitIndex true; git update-index --split-index",
    "submodule": f"{SUBMODULE}; echo dirty >> lib/l.txt; echo new > lib/n",
    "absent submodule": f"{SUBMODULE}; git submodule -q deinit lib",
    "overlooked edits": "git update-index --assume-unchanged a.txt; echo e >> a.txt",
    "intent to add": "echo n > n; git add -N n",
    "ignorecase": "git config core.ignorecase true",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_of_repository_round_trips(world, bench, shape):
    world.commit({"in/i": "i\n", "in/case": "c\n", "out/o": "o\n"})
    bench.sh(SHAPES[shape])
    write(world.repo, {"in/i": "edited\n", "in/new": b"\0new"})
    run = bench.delegate(
        """test -z "$(git status --porcelain)"; git log --oneline; mv in/case in/CASE
        for f in a.txt in/i in/new lib/l.txt; do test ! -f $f || echo more >> $f; done"""
    )

    assert run.seen == contents(world.repo)
    assert ("sparse" in shape) == (run.left_out.get("out/") == "sparse")
    assert ("absent" in shape) == (run.left_out.get("lib/") == "submodule_not_checked_out")
    assert bench.dry_run().left_out == run.result.left_out
    bench.apply_by_hand(run)
    assert contents(world.repo) == run.left


def test_what_is_left_out_is_named_and_the_dry_run_agrees(world, bench, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_UNTRACKED_BYTES", 100)
    write(world.home, {".config/git/ignore": "private\n"})
    world.commit({".gitignore": "build/\n"})
    names = [".env", "private", "build/x", "new", "node_modules/m/i.js"]
    names += ["env/pyvenv.cfg", "env/bin/python"]
    write(world.repo, dict.fromkeys(names, "x") | {"big": "x" * 101, "a.txt": "two\n"})
    bench.sh("git init -q nested")
    run, plan = bench.delegate(), bench.dry_run()

    assert run.left_out == {
        ".env": "secret",
        "nested/.git/config": "secret",
    }
    assert run.seen.keys() & {".env", "big", "private", "build/x"} == {"big", "private", "build/x"}
    assert (run.result.patch, run.result.diff, run.uncarried) == (None, None, {})
    assert plan.untracked_included == run.result.untracked_included == ["new"]
    counts = plan.worktree_plan
    assert (counts.tracked_files, counts.uncommitted_tracked_files) == (2, 1)
    assert counts.dependency_dirs == ["env", "node_modules"]
    assert bench.delegate(untracked="exclude").left_out["new"] == "untracked"


@pytest.mark.parametrize("folder", ["build/deep", "lib", "node_modules/m"])
def test_a_run_can_start_in_any_folder(world, bench, folder):
    world.commit({".gitignore": "build/\nnode_modules/\n"})
    write(world.repo, {"build/deep/x": "", "node_modules/m/i.js": ""})
    bench.sh(SUBMODULE)
    run = bench.delegate(cwd=world.repo / folder)

    inside = folder if folder == "build/deep" else "."
    assert run.sandbox.cwd == run.sandbox.root / inside
    assert run.uncarried == {}


def test_what_a_patch_cannot_carry_is_named_and_saved(world, bench):
    world.commit({".gitignore": "*.log\n__pycache__/\n"})
    run = bench.delegate(
        """echo kept > run.log; mkdir empty __pycache__ .GIT; touch __pycache__/x; mkfifo pipe
        echo odd > .GIT/x; git init -q inner; echo i > inner/i"""
    )

    assert run.uncarried == {
        ".GIT/x": "not_representable",
        "empty/": "empty_folder",
        "inner/.git": "nested_repository",
        "pipe": "special_file",
        "run.log": "ignored",
    }
    assert texts(run.folder.path / "files") == {"run.log": "kept\n", ".GIT/x": "odd\n"}
    assert run.result.patch.files == ["inner/i"]


@pytest.mark.parametrize("count", [1, 150])
@pytest.mark.parametrize("folder", ["build/deep", "new/[deep]", "a.txt"])
def test_few_or_many_new_files_are_all_found(world, bench, folder, count):
    world.commit({".gitignore": "build\n"})
    names = {f"{folder}/:{number}*" for number in range(count)}

    def edit(tree):
        (tree / "a.txt").unlink()
        write(tree, dict.fromkeys(names, "x"))

    run = bench.delegate(edit)
    saved = texts(run.folder.path / "files") if run.uncarried else {}

    assert {*saved, *run.result.patch.files} == names | {"a.txt"}
    assert len(run.uncarried) == folder.startswith("build")


def test_no_program_of_the_users_or_of_codexs_runs_and_config_changes_nothing(world, bench):
    world.commit({".gitattributes": "*.enc filter=x\n* diff=x\n", "k.enc": "c\n", "d/j.enc": "c\n"})
    spy, ran = world.top / "spy", world.top / "ran"
    hooks = [f"repo/.git/hooks/{name}" for name in ("post-index-change", "post-checkout")]
    for name in ("spy", *hooks):
        write(world.top, {name: f"#!/bin/sh\ntouch {ran}\ncat\n"})
        (world.top / name).chmod(0o755)
    config = (
        f"[core]\nfsmonitor={spy}\npager={spy}\nsafecrlf=true\nabbrev=4\n[color]\nui=always\n"
        f'[filter "x"]\nclean={spy}\nsmudge={spy}\n[diff "x"]\ntextconv={spy}\ncommand={spy}\n'
        f"[diff]\nnoprefix=true\ncontext=0\nexternal={spy}\n[apply]\nwhitespace=error\n"
        f"[commit]\ngpgsign=true\n[gpg]\nprogram={spy}\n"
    )
    write(world.top, {"hostile": config, "outside/j.enc": "not the tree's"})
    bench.sh("cat ../hostile >> .git/config; cat ../hostile >> ~/.gitconfig")
    write(world.repo, {"k.enc": "plaintext\n", "new.enc": "plaintext\n", "new": "n\n"})
    run = bench.delegate(
        f"""cat {world.top}/hostile >> ../git/config; echo 'space ' >> a.txt; echo mine > k.enc
        echo '* filter=x' > .gitattributes; rm -r d; ln -s {world.top}/outside d""",
        env={"GIT_DIR": "/nowhere", "GIT_EXTERNAL_DIFF": str(spy), "GIT_DIFF_OPTS": "-u0"},
    )

    assert "plaintext" not in str(run.seen)
    assert run.left_out == dict.fromkeys(["k.enc", "new.enc", "d/j.enc"], "filtered")
    assert run.uncarried == {"k.enc": "filtered", "d/j.enc": "filtered_and_deleted"}
    assert texts(run.folder.path / "files") == {"k.enc": "mine\n"}
    assert "k.enc" not in run.result.patch.files
    bench.apply(bench.delegate("echo 'space ' >> a.txt"))
    assert (world.repo / "a.txt").read_text() == "one\nspace \n"
    assert not ran.exists()


def test_the_users_gc_takes_nothing_that_a_job_needs(world, bench):
    bench.sh("echo dangling | git hash-object -w --stdin; echo staged > a.txt; git add a.txt")
    drop = f"cd {world.repo}; git reset -q --hard; git gc -q --prune=now"
    first = bench.delegate("echo dangling > d")
    second = bench.delegate(f"echo more >> a.txt; ({drop}); git diff", writes_repo=True)

    assert " staged\n+more\n" in second.result.diff
    assert not second.result.patch.applies_cleanly
    bench.apply(first)
    assert texts(world.repo) == {"a.txt": "one\n", "d": "dangling\n"}


def test_a_missing_object_is_a_named_error_before_codex_starts(world, bench):
    bench.sh("touch -d 2001-01-01 a.txt; git update-index --refresh")
    oid = world.git("rev-parse", "HEAD:a.txt")
    (world.repo / ".git/objects" / oid[:2] / oid[2:]).unlink()

    with pytest.raises(Failure) as raised:
        bench.delegate("false")
    assert raised.value.error.code == "missing_objects", raised.value.error.message


def test_a_reused_tree_shows_nothing_of_the_last_run(world, bench):
    world.commit({".gitignore": "*.log\n", "d/x": "1", "e/x": "2", "same": "s", "locked/f": "f"})
    look = "find . -exec ls -ld {} + | awk '{print $1, $NF}' | sort; git branch; ls -A ../tmp"
    first = bench.delegate(
        f"""{look}; git checkout -qb mine; git init -q d; mv d t; mv e d; mv t e; mkfifo p
        touch x.log ../tmp/t; chmod 600 a.txt; echo n > locked/n; chmod 0 locked/n locked"""
    )
    inode = (first.sandbox.root / "same").stat().st_ino
    second = bench.delegate(look)

    assert "locked/n" in first.result.patch.files
    assert (second.seen, second.output) == (first.seen, first.output)
    assert (second.sandbox.root / "same").stat().st_ino == inode
    world.git("config", "core.autocrlf", "true")
    assert bench.delegate().seen["a.txt"] == ("file", b"one\r\n")


@pytest.mark.parametrize(
    "harm", ["rm d/x; echo 0 > a.txt", "echo 0 > b", "rm ../index", ": > ../index", "rm -r $PWD"]
)
def test_an_idle_tree_that_was_harmed_is_mended(world, bench, harm):
    world.commit({"d/x": "1", "b": "old"})
    bench.sh(harm, cwd=bench.delegate().sandbox.root)
    world.commit({"b": "new"})
    run = bench.delegate()

    assert (run.seen, run.result.patch) == (contents(world.repo), None)


def test_the_pool_is_bounded_and_never_takes_a_reserved_tree(world, bench, monkeypatch):
    bench.delegate()
    reserved = bench.pool.lease(Path("/other"), world.top)
    reserved.lock.release()  # As after a crash.
    bench.pool.trim()
    assert len(os.listdir(bench.pool.path)) == 2

    monkeypatch.setattr(pool, "MAX_IDLE_BYTES", 0)
    bench.pool.trim()
    assert list(bench.pool.path.iterdir()) == [reserved.scratch.path]
    other = bench.pool.lease(Path("/other"), world.home)
    with other.lock:
        assert other.scratch != reserved.scratch == bench.pool.reserved_by(world.top)


def test_a_file_that_git_cannot_encode_is_named_and_the_rest_goes_on(world, bench):
    world.commit({".gitattributes": "*.u working-tree-encoding=UTF-16\n"})
    write(world.repo, {"bad.u": "no BOM", "good.u": "é\n".encode("utf-16")})
    run = bench.delegate("printf 'no BOM' > worse.u; echo two > a.txt")

    assert (run.left_out, "good.u" in run.seen) == ({"bad.u": "unreadable"}, True)
    assert (run.uncarried, run.result.patch.files) == ({"worse.u": "not_representable"}, ["a.txt"])


def test_a_submodules_own_filter_keeps_its_files_out(world, bench):
    bench.sh(f"{SUBMODULE}; cd lib; git config filter.x.clean false")
    write(world.repo, {"lib/.gitattributes": "l.txt filter=x\n", "lib/l.txt": "plaintext\n"})
    run = bench.delegate("echo mine > lib/l.txt")

    assert "plaintext" not in str(run.seen)
    assert run.left_out == run.uncarried == {"lib/l.txt": "filtered"}
