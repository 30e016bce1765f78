"""What a run's copy holds, and that nothing done to it reaches the user."""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import pytest

from cic.codex.scripted_model import script
from cic.scratch import start
from tests.support.permissive import RAN, TIERS, ask, mark, output, plant, read_of
from tests.support.sandboxes import MANY, large, linux_only, mounted_only, paused, plain_only
from tests.support.trees import everything, texts
from tests.support.world import MODE, World, write


def verified(server, command, *steps):
    result = ask(server, "codex_delegate", *steps, verify=command)
    assert result["ok"], result
    assert result["verification"]["exit_code"] == 0, result["verification"]
    return result


@mounted_only
def test_the_copy_lies_at_the_projects_path_with_private_temp_folders_and_home(
    world, in_process_server
):
    with tempfile.NamedTemporaryFile(dir="/tmp") as theirs:
        name = Path(theirs.name).name
        result = verified(
            in_process_server(),
            f'test "$PWD" = {world.repo} -a ! -e /tmp/{name} -a ! -e /tmp/{name}-x -a ! -e ~/own',
            f"touch /tmp/{name}-x /dev/shm/{name} ~/own && echo two > {world.repo}/a.txt",
        )

    assert (result["meta"]["scratch_mode"], result["patch"]["files"]) == ("mounted", ["a.txt"])
    assert not any(map(os.path.exists, (f"/tmp/{name}-x", f"/dev/shm/{name}", world.home / "own")))
    assert (world.repo / "a.txt").read_text() == "one\n"


@mounted_only
@pytest.mark.parametrize("hosts", ["", "registry.invalid"])
def test_ignored_files_and_caches_are_there_and_writable_and_the_users_stay(
    world, in_process_server, hosts
):
    world.commit({".gitignore": "dist\nwork\n*.bin\n*.csv\n"})
    write(world.repo, {"dist/app": "small\n", "big.bin": bytes(33 * 2**20)})
    write(world.repo, large("work", {"lib": "large\n"}))
    write(world.repo, {f"data/{number}.csv": "" for number in range(1100)})
    write(world.home, {".cache/go-build/entry": "cached\n", ".m2/repository/jar": "jar\n"})
    before = everything(world.repo), texts(world.home / ".cache"), texts(world.home / ".m2")
    task = f"""
        cat dist/app work/lib ~/.cache/go-build/entry > seen && rm -r dist work/many
        echo x | tee -a work/lib big.bin ~/.cache/go-build/entry {world.home}/.m2/repository/jar
        echo 'print()' > data/load.py"""
    check = "test -e dist -a -e work/many && tail -qn1 work/lib ~/.m2/repository/jar"
    result = verified(in_process_server(allow_hosts=hosts), check, task)

    assert result["verification"]["output_tail"] == ("x\nx\n" if hosts else "x\njar\n")
    assert result["patch"]["files"] == ["data/load.py", "seen"]
    assert "+small\n+large\n+cached\n" in result["diff"]
    assert [entry["path"] for entry in result["not_in_patch"]] == ["work/lib", "big.bin"]
    assert (
        everything(world.repo),
        texts(world.home / ".cache"),
        texts(world.home / ".m2"),
    ) == before


@plain_only
def test_plain_hides_the_source_lends_dependencies_and_names_a_large_build_folder(
    world, in_process_server
):
    world.commit({".gitignore": "dist\ntarget\nnode_modules\n"})
    write(
        world.repo, {"dist/app": "", **large("target", {}), **large("node_modules", {"m/i": "m"})}
    )
    server = in_process_server()
    check = f"""! cat {world.repo}/a.txt && ! touch node_modules/m/i && cat node_modules/m/i &&
        test -e dist/app -a ${{#TMPDIR}} -lt 30 && mkdir -p $GOCACHE &&
        echo run >> $GOCACHE/runs && cat $GOCACHE/runs"""
    result, again = verified(server, check), verified(server, check)

    assert result["left_out"] == [{"path": "target", "reason": "ignored"}]
    assert again["verification"]["output_tail"].endswith("run\nrun\n")


@pytest.mark.parametrize("tool", ["codex_consult", "codex_review_changes"])
def test_a_reader_can_run_tests_but_not_change_the_source(world, in_process_server, model, tool):
    world.commit({".gitignore": "out\n", "sub/b.txt": "b\n", "c.txt": "c\n"})
    write(world.repo, {"out/old": "", "sub/b.txt": "edited\n", "c.txt": "staged\n", "new": ""})
    world.git("add", "c.txt")
    before = everything(world.repo)
    command = """touch b.txt x ../a.txt 2>&1 | wc -l; touch ../out/x "$TMPDIR/x" && echo wrote
        git status --porcelain -b | tr '\\n' ,; git diff | tail -1; git diff --cached | tail -1"""
    ask(in_process_server(cwd=world.repo / "sub"), tool, command)

    lines = ["3", "wrote", "## main,M  c.txt, M sub/b.txt,?? new,+edited", "+staged"]
    assert "n".join(lines) in output(model).replace("\\", "")
    assert everything(world.repo) == before


@pytest.mark.parametrize("tool", TIERS)
def test_the_copy_is_frozen(world, in_process_server, model, tool):
    write(world.repo, {"a.txt": "before\n"})
    later = {"a.txt": mark("edit"), ".env": mark(".env"), "new": mark("new")}
    result = paused(
        world, in_process_server(), tool, "cat a.txt .env new", lambda: write(world.repo, later)
    )

    assert result["ok"], result
    assert "before" in output(model)
    assert read_of(["edit", ".env", "new"], output(model)) == []


@mounted_only
def test_a_secret_made_in_a_large_folder_during_the_run_is_hidden(world, in_process_server, model):
    world.commit({".gitignore": "build\n"})
    write(world.repo, large("build", {}))
    names = ["build/.env", "build/new"]
    reads = f"cat {' '.join(names)}"
    paused(world, in_process_server(), "codex_consult", reads, lambda: plant(world.repo, names))

    assert read_of(names, output(model)) == ["build/new"]


@mounted_only
def test_a_change_to_a_large_ignored_file_is_named_and_saved(world, in_process_server):
    world.commit({".gitignore": "*.db\n", "data/README": ""})
    before = bytes(33 * 2**20)
    write(world.repo, {"data/changed.db": before, "data/read.db": before})
    result = ask(in_process_server(), "codex_delegate", "cksum data/*; echo x >> data/changed.db")

    [entry] = result["not_in_patch"]
    assert (entry["path"], entry["reason"]) == ("data/changed.db", "ignored")
    assert Path(entry["saved_at"]).read_bytes() == before + b"x\n"
    assert (world.repo / "data/changed.db").read_bytes() == before


@pytest.mark.parametrize(
    "files", [{}, {f"{n}/{name}": "" for n in range(5) for name in MANY}], ids=["small", "large"]
)
def test_a_folder_that_is_no_repository_can_be_consulted(world, in_process_server, model, files):
    folder, names = world.top / "notes", ["plan.md", "deep/.env", ".secrets/key", "named", "local"]
    plant(folder, names)
    write(folder, files)
    (folder / ".env").symlink_to("local")
    command = f"cat {' '.join(names)}; touch plan.md || {RAN}"
    result = ask(in_process_server(cwd=folder, deny_read="named"), "codex_consult", command)

    assert read_of(names, output(model)) == ["plan.md"]
    assert "ran-42" in output(model)
    assert ("was not copied" in str(result["meta"]["compat_warnings"])) == bool(files)


@pytest.mark.parametrize("untracked", [0, 3])
def test_a_repository_too_large_to_copy_can_be_consulted(
    world, in_process_server, model, monkeypatch, untracked
):
    monkeypatch.setattr(start, "MAX_COPIED_FILES", 2)
    world.commit({"b": "b\n", "c": "c\n"}, "The subject")
    world.git("remote", "add", "origin", f"https://me:{mark('token')}@example.com/a")
    write(world.repo, {"b": "edited\n", **dict.fromkeys(map(str, range(untracked)), "")})
    plant(world.repo, [".env"])
    command = "cat b .env .git/config; git log -1; git diff; git remote -v"
    result = ask(in_process_server(), "codex_consult", command)

    assert "was not copied" in str(result["meta"]["compat_warnings"])
    assert "edited" in output(model)
    assert untracked or ("The subject" in output(model) and "+edited" in output(model))
    assert read_of([".env", "token"], output(model)) == []


def test_a_nested_worktree_finds_its_checkouts_node_modules(world, in_process_server):
    world.commit({".gitignore": "node_modules\n.claude\n"})
    write(world.repo, {"node_modules/dep/index.js": "module.exports = 42"})
    world.git("worktree", "add", "-q", ".claude/worktrees/w")
    result = verified(
        in_process_server(cwd=world.repo / ".claude/worktrees/w"), "node -p \"require('dep')\""
    )

    assert "42" in result["verification"]["output_tail"]
    assert result["patch"] is None


def test_build_output_is_one_line_and_a_written_file_beside_it_is_named(world, in_process_server):
    world.commit({".gitignore": "dist\n*.o\nnotes.local\n", "src/a.c": ""})
    work = "mkdir -p dist/a; for n in $(seq 891); do touch dist/a/$n; done; echo mine > notes.local"
    result = ask(in_process_server(), "codex_delegate", work)
    spread = ask(
        in_process_server(), "codex_delegate", "for n in $(seq 30); do touch src/$n.o; done"
    )

    def named(result):
        return [(entry["path"], entry["reason"]) for entry in result["not_in_patch"]]

    assert named(result) == [("notes.local", "ignored"), ("dist/", "build_output")]
    assert len(texts(Path(result["not_in_patch"][1]["saved_at"]))) == 892
    assert named(spread) == [("src/", "build_output")]


SUBMODULE = """git init -q ../sub; git -C ../sub commit -q --allow-empty -m one
git -c protocol.file.allow=always submodule -q add ../sub; echo x > sub/x; git -C sub add x
git -C sub commit -qm two; git config -f .gitmodules submodule.sub.ignore all; git add -A
git update-index sub; git commit -qm sub"""
STATES = {
    "intent to add": "echo new > new; echo new > 'a*'; echo new > ab; git add -N new 'a\\*'",
    "conflict": """git checkout -qb other; echo two > a.txt; git commit -qam two; git checkout -q -
        echo three > a.txt; git commit -qam three; git merge other || true""",
    "assumed unchanged": "git update-index --assume-unchanged a.txt; echo two > a.txt",
    "ignored submodule": SUBMODULE,
    "edited submodule": f"{SUBMODULE}; sed -i.bak /ignore/d .gitmodules; : > sub/x",
    "submodule not checked out": f"{SUBMODULE}; git submodule -q deinit -f sub",
    "edited under LFS": """git lfs install; git lfs track '*.bin'; echo a > a.bin; echo b > b.bin
        git add -A; git commit -qm lfs; echo edited > b.bin""",
}


@pytest.mark.parametrize("state", STATES)
def test_git_status_in_a_consult_or_a_check_is_the_users(world, in_process_server, model, state):
    world.run("sh", "-ec", STATES[state])
    server, status = in_process_server(), "echo status $(git status --porcelain | tr ' *' _S) end"
    ask(server, "codex_consult", status)
    plan = server.call("codex_delegate_dry_run", task="x", verify=status)

    theirs = world.run("sh", "-c", status).stdout.decode()
    assert theirs.strip() in output(model)
    assert plan["verification"]["output_tail"] == theirs


NESTED = f"""{SUBMODULE}; git init -q ../inner; echo i > ../inner/i; git -C ../inner add i
git -C ../inner commit -qm i
git -C sub -c protocol.file.allow=always submodule -q add "$PWD/../inner"
git -C sub commit -qm inner; git -C sub tag v7; git add sub; git commit -qm inner"""


def test_verify_sees_git_as_the_user_does_after_the_apply(world, in_process_server):
    mine = "echo mine | tee staged intended; git add staged; git add -N intended"
    remote = "git remote add origin .; git fetch -q; git branch -qu origin/main"
    world.run("sh", "-ec", f"{NESTED}; git tag v1; {remote}; {mine}; cd sub; {mine}")
    look = """git status -sb; git describe --tags --dirty; git submodule status
        git submodule foreach --recursive git status -s"""
    server = in_process_server(allow_apply=1)
    result = verified(server, look, "echo two | tee a.txt new sub/x sub/inner/i")
    server.call("codex_apply", job_id=result["meta"]["job_id"])

    assert " M i\n" in result["verification"]["output_tail"]
    assert result["verification"]["output_tail"] == world.run("sh", "-c", look).stdout.decode()


def test_empty_folders_are_there_and_what_codex_starts_in_one_is_in_the_patch(
    world, in_process_server
):
    world.run("mkdir", "-p", "out/reports", "app")
    result = verified(in_process_server(), "ls out/reports", "cd app && git init && : > main.c")

    assert result["patch"]["files"] == ["app/main.c"]


@mounted_only
def test_the_project_is_also_at_the_link_by_which_the_user_came(world):
    (link := world.home / "my project").symlink_to(world.repo)
    edit, check = f"echo two > '{link}/a.txt'", f"grep two '{link}/a.txt'"
    arguments = ("delegate", "--verify", check, script({"sh": edit}))
    done = world.cic(*arguments, cwd=link, env={"PWD": str(link)})

    assert (done.returncode, (world.repo / "a.txt").read_text()) == (0, "one\n")


def test_a_patch_that_undoes_the_users_uncommitted_work_says_so(world, in_process_server, model):
    write(world.repo, {"a.txt": "mine\n", "notes": "mine\n"})
    result = ask(in_process_server(), "codex_delegate", "git revert --no-edit HEAD; : > new")

    assert result["notes"] == ["The patch undoes your uncommitted work in a.txt, notes."]
    assert model.was_sent("not the user's own")


def test_undone_work_is_named_in_a_submodule_but_not_where_it_was_moved(world, in_process_server):
    world.run("sh", "-ec", f"{SUBMODULE}; echo mine > sub/mine; echo notes > notes")
    result = ask(in_process_server(), "codex_delegate", "rm sub/mine sub/x; mv notes kept")

    assert result["notes"] == ["The patch undoes your uncommitted work in sub/mine."]


def test_empty_folders_of_any_depth_do_no_harm(world, in_process_server):
    world.run("mkdir", "-p", "d/" * 1100)
    try:
        assert ask(in_process_server(), "codex_delegate", ": > new")["patch"]["files"] == ["new"]
    finally:
        world.run("rm", "-r", "d")


def test_a_folder_that_became_a_link_gets_no_dependencies(world, in_process_server):
    world.commit({".gitignore": "node_modules\n", "web/a": ""})
    write(world.repo, {"web/node_modules/p/index.js": ""})

    verified(in_process_server(), "ls web/a", "mkdir apps; git mv web apps; ln -s apps/web web")


def test_packed_refs_have_the_header_that_other_readers_of_git_need(in_process_server):
    check = 'head -c 17 "$(git rev-parse --git-dir)/packed-refs"; git branch'
    said = verified(in_process_server(), check)["verification"]["output_tail"]

    assert said == "# pack-refs with:* main\n"


def test_a_commit_during_the_run_does_not_move_head_for_verify(world, in_process_server):
    head, meanwhile = world.git("rev-parse", "HEAD"), partial(world.commit, {"later": ""})
    look = "git rev-parse HEAD; git status -s"
    result = paused(world, in_process_server(), "codex_delegate", ": > new", meanwhile, verify=look)

    assert result["verification"]["output_tail"].split() == [head.strip(), "??", "new"]


@pytest.mark.parametrize("folder", ["sub", "sub/inner"])
def test_codex_cannot_discard_the_users_work_in_a_submodule(
    world, in_process_server, model, folder
):
    world.run("sh", "-ec", f"{NESTED}; cd {folder}; for f in [xi] mine; do echo mine > $f; done")
    discard = "git reset --hard; git clean -fd; git submodule update -f; git checkout -f main"
    steps = [f"cd {at} && : > litter; {discard}; {RAN}" for at in ("sub", "sub/inner")]
    result = ask(in_process_server(), "codex_delegate", *steps, "echo two > a.txt")

    assert (output(model).count("ran-42"), result["patch"]["files"]) == (2, ["a.txt"])


def test_a_submodule_that_the_user_has_not_edited_keeps_its_version(
    world, in_process_server, model
):
    world.run("sh", "-ec", NESTED)
    ask(in_process_server(), "codex_delegate", "echo [$(git -C sub describe --tags --dirty)]")

    assert "[v7]" in output(model)


def test_a_submodule_has_its_history_but_no_remote_and_no_place_to_leave_work(
    world, in_process_server, model
):
    world.run("sh", "-ec", f"{SUBMODULE}; git -C sub tag v7")
    world.git(
        "remote", "set-url", "origin", f"https://{mark('token')}@a.test", cwd=world.repo / "sub"
    )
    work = "cd sub; echo y > x; echo z > new; git remote -v; git stash -u; git commit -am no"
    check = "git -C sub describe --tags --dirty"
    result = verified(in_process_server(), check, work)

    assert result["verification"]["output_tail"] == "v7-dirty\n"
    assert (result["patch"]["files"], result["not_in_patch"]) == (["sub/new", "sub/x"], [])
    assert not model.was_sent(mark("token"))


def test_a_consult_can_build_in_an_ignored_folder_that_does_not_exist_yet(
    world, in_process_server, model
):
    world.commit({".gitignore": "/build/\n"})
    build = f"mkdir -p build/obj && cp a.txt build/obj && ! mkdir -p dist && {RAN}"
    ask(in_process_server(), "codex_consult", build)

    assert "ran-42" in output(model)


def test_a_consult_can_build_in_the_package_that_it_starts_in(world, in_process_server, model):
    packages = [f"packages/{number:02}" for number in range(20)]
    world.commit({".gitignore": "dist\nbuild\n", **{f"{at}/source": "" for at in packages}})
    write(world.repo, {f"{at}/dist/old": "" for at in packages})
    server = in_process_server(cwd=world.repo / packages[-1])
    ask(server, "codex_consult", f"touch build/out dist/out && {RAN}")

    assert "ran-42" in output(model)
    assert model.was_sent("packages/19/dist")


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
@pytest.mark.parametrize("tool", ["codex_consult", "codex_delegate"])
def test_lfs_files_have_their_content_and_git_is_clean(world, in_process_server, model, tool):
    world.git("lfs", "install")
    world.git("lfs", "track", "*.bin")
    world.commit({"small.bin": "real content\n", "big.bin": b"x" * 33 * 2**20})
    command = f"cat small.bin; wc -c < big.bin; echo [$(git status -s; git diff)] && {RAN}"
    result = ask(in_process_server(), tool, command)

    assert f"real contentn{33 * 2**20}n[]nran-42" in output(model).replace("\\", "").replace(
        " 3", "3"
    )
    assert [result.get(name) or None for name in ("patch", "not_in_patch", "left_out")] == [
        None
    ] * 3


@linux_only
def test_codexs_folders_can_be_edited_and_git_can_stash_and_clean(world, in_process_server):
    world.commit({".agents/notes.md": "a\n", ".codex/notes.md": "c\n"})
    work = "echo b >> .agents/notes.md; echo d > .codex/new; git stash -u && git clean -fd"
    steps = script({"sh": f"{work} && git stash pop && echo new > .aws/config"})
    result = in_process_server().call("codex_delegate", task=f"Add .aws/config too. {steps}")

    assert (result["patch"]["files"], result["not_in_patch"]) == (
        [".agents/notes.md", ".aws/config", ".codex/new"],
        [],
    )


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_repository_whose_agents_folder_is_a_link(world, in_process_server, model, is_inside):
    target = world.repo / ".claude" if is_inside else world.top / "outside"
    write(target, {"skills/s/SKILL.md": "A skill.", "other": mark("other")})
    (world.repo / ".agents").symlink_to(os.path.relpath(target, world.repo))
    world.commit({})
    work = "cat .agents/skills/s/SKILL.md .agents/other; touch .agents/x; echo [$(git status -s)]"
    result = ask(in_process_server(), "codex_delegate", work, "echo two > a.txt")

    assert "A skill." in output(model)
    assert "[]" in output(model)
    assert not model.was_sent(mark("other"))
    assert (result["patch"]["files"], result["not_in_patch"]) == (["a.txt"], [])
    assert "could not edit .agents" in str(result["meta"]["compat_warnings"])
    assert not (target / "x").exists()


@pytest.mark.parametrize("name", ["old [2024] *", "a,b:c\\d $x", "é'\""])
def test_a_project_with_an_odd_name(world, in_process_server, model, name):
    world.commit({".gitignore": "node_modules\n"})
    write(world.repo, large("node_modules", {"m": "dependency\n"}))
    server = in_process_server(cwd=(repo := world.repo.rename(world.top / name)))
    world.repo = repo
    command = f"cat node_modules/m a.txt && git log --oneline && {RAN}"

    assert ask(server, "codex_consult", command)["meta"]["scratch_mode"] == MODE
    assert "ran-42" in output(model)
    assert verified(server, command, "echo two > a.txt")["patch"]["files"] == ["a.txt"]


def test_a_home_and_a_project_in_tmp(model):
    with tempfile.TemporaryDirectory(dir="/tmp") as top:
        world = World(Path(top), model)
        plant(world.top, ["home/.codex/history.jsonl", "home/.pyenv/tool", "sibling/.env"])
        command = f"grep -Rh mark- {world.top} ~ /var/log; mv {world.top} /tmp/x; echo two > a.txt"
        server = world.serve()
        try:
            first = ask(server, "codex_delegate", command, verify="git log")
            second = ask(server, "codex_consult", RAN, follow_up=first["meta"]["job_id"])
        finally:
            world.close()

    assert first["ok"], first["error"]["message"]
    assert (first["meta"]["scratch_mode"], first["patch"]["files"]) == (MODE, ["a.txt"])
    assert (first["verification"]["exit_code"], second["ok"]) == (0, True)
    assert model.was_sent(mark("home/.pyenv/tool"))
    assert not model.was_sent(mark("home/.codex/history.jsonl"))


def test_an_empty_git_folder_above_is_no_checkout(world, in_process_server, model):
    (world.top / ".git").mkdir()
    plant(world.top, ["notes/plan.md", "other/plan.md"])
    server = in_process_server(cwd=world.top / "notes")
    ask(server, "codex_consult", "cat plan.md")

    assert model.was_sent(f"Working directory: {world.top}/notes") == (MODE == "mounted")
    assert model.was_sent(mark("notes/plan.md"))


@pytest.mark.parametrize("depth", [1100, 2500])
def test_a_very_deep_folder_harms_neither_the_patch_nor_the_next_run(
    world, in_process_server, depth
):
    server = in_process_server()
    down = "d/" * 100
    dig = f"echo two > a.txt; for n in $(seq {depth // 100}); do mkdir -p {down}; cd {down}; done"

    assert ask(server, "codex_delegate", dig)["patch"]["files"] == ["a.txt"]
    assert verified(server, "test ! -e d")["patch"] is None


@pytest.mark.skipif(os.geteuid() == 0, reason="root reads everything")
def test_an_unreadable_dependency_folder_stops_nothing(world, in_process_server):
    world.commit({".gitignore": "node_modules\n"})
    write(world.repo, {"node_modules/.bin/tool": "", "node_modules/m/i.js": ""})
    (world.repo / "node_modules/.bin").chmod(0)
    try:
        assert verified(in_process_server(), "cat node_modules/m/i.js")["not_in_patch"] == []
    finally:
        (world.repo / "node_modules/.bin").chmod(0o700)
