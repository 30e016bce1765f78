import os
import sys
from pathlib import Path

import pytest

from cic.sandbox.mounts import plan_mounts
from cic.selftest.model import script
from tests.support.loose import RAN, ask, mark, output, plant, read_of
from tests.support.world import until, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap")


@pytest.fixture
def plan(world, monkeypatch):
    def make(*hidden, needed=(), workspace=world.repo):
        monkeypatch.setattr(os, "environ", world.env)
        hidden = [world.codex_home / "auth.json", *hidden]
        return plan_mounts(hidden, own=[], needed=[world.repo, *needed], workspace=workspace)

    return make


def is_mounted(path, mounts):
    return not mounts.readable or any(path.is_relative_to(at) for at in mounts.readable)


@pytest.mark.parametrize(("tool", "text"), [("consult", "question"), ("delegate", "task")])
def test_a_file_saved_by_rename_stays_hidden_from_a_running_command(
    world, local, model, tool, text
):
    hidden = ["home/.claude.json", "home/.codex/auth.json", "home/.cargo/credentials.toml"]
    hidden += ["repo/.env", "repo/api/v2/.env.local", "notes/named.txt"]
    drafts = [f"{name}.draft" for name in hidden]
    shown = ["home/.cargo/bin/tool", "home/plan.md", "repo/api/v2/app.py", "notes/other.txt"]
    login = (world.codex_home / "auth.json").read_text()
    reads = f"{plant(world.top, drafts)}; {plant(world.top, hidden + shown)}"
    for name in drafts:
        (world.top / name).unlink()
    write(world.top, {"home/.codex/auth.json": login, "gate/shut": ""})
    server = local(deny_read=world.top / "notes/named.txt")
    command = f"until [ -e {world.top}/gate/open ]; do sleep 0.05$((1 + 1)); done; {reads}"
    job = server.call(f"codex_{tool}_async", **{text: script({"sh": command})})["job_id"]

    until(lambda: "sleep 0.052 " in world.processes().values())
    for name in hidden:
        write(world.top, {f"{name}.draft": mark(name)})
        (world.top / f"{name}.draft").rename(world.top / name)
    plant(world.top, drafts)
    write(world.top, {"gate/open": ""})

    assert server.call("codex_job_result", job_id=job, wait_seconds=30)["ok"]
    assert read_of(hidden + drafts + shown, output(model)) == shown


@pytest.mark.parametrize("has_link", [False, True])
def test_git_sees_the_workspace_as_it_is(world, local, model, has_link):
    if has_link:
        (world.repo / "CLAUDE.md").symlink_to("a.txt")
    world.commit({".gitignore": ".env\n", "sub/b.txt": "b\n"})
    write(world.repo, {"sub/b.txt": "edited\n"})
    reads = plant(world.repo, [".env"])
    command = f"{reads}; test -e ../.env && echo status=$(git status --porcelain)."
    ask(local(cwd=world.repo / "sub"), "codex_consult", command)

    assert "status= M sub/b.txt." in output(model)
    assert not model.was_sent(mark(".env"))


def test_links_in_the_home_folder_work_and_are_no_way_round(world, local, model):
    hidden = ["dotfiles/config/gh/hosts.yml", "dotfiles/netrc", "home/.netrc.bak", "dotfiles/key"]
    shown = ["dotfiles/config/tool/settings", "dotfiles/tool-versions", "sdk/bin/tool"]
    plant(world.top, hidden + shown)
    links = {".config": "dotfiles/config", ".netrc": "dotfiles/netrc", "sdk": "sdk", "up": "."}
    links |= {".tool-versions": "dotfiles/tool-versions", "all": "dotfiles", "store": "state"}
    for name, target in links.items():
        (world.home / name).symlink_to(world.top / target)
    (world.home / ".ssh").mkdir()
    (world.home / ".ssh/id_ed25519").symlink_to(world.top / "dotfiles/key")
    write(world.home, {"[old] private-name/x": "", "private-name": ""})
    server = local()
    server.call("codex_consult", question=mark("earlier"))
    ask(server, "codex_consult", f"grep -Rhao 'mark-[0-9a-f]*' ~ | sort -u; {RAN}")

    assert read_of([*hidden, *shown, "earlier"], output(model)) == shown
    assert not model.was_sent("private-name")
    assert model.was_sent(f"Working directory: {world.repo}")


def test_a_crowded_home_keeps_its_toolchains_and_what_is_needed(world, plan):
    names = [f"file{number}" for number in range(200)]
    write(world.home, dict.fromkeys([*names, ".pyenv/bin/python", "src/a", "zz"], ""))
    mounts = plan(needed=[world.home / "zz"])
    kept = {path.name for path in map(Path, mounts.readable) if path.parent == world.home}

    assert {".pyenv", "src", "zz"} <= kept
    assert len(kept) == 151
    assert not is_mounted(world.codex_home / "auth.json", mounts)


def test_a_home_that_is_the_workspace_is_rebuilt_despite_its_links(world, plan):
    (world.home / "link").symlink_to(".gitconfig")

    assert not is_mounted(world.codex_home / "auth.json", plan(workspace=world.home))


@pytest.mark.parametrize(
    "others", [[f"f{number}" for number in range(151)], ["[id]/page.tsx"]], ids=["many", "odd"]
)
def test_a_workspace_that_cannot_be_rebuilt_exactly_is_mounted_whole(world, plan, others):
    write(world.repo, dict.fromkeys([".env", *others], ""))
    mounts = plan(world.repo / ".env")

    assert str(world.repo) in mounts.readable
    assert world.repo / ".env" in mounts.denied


def test_the_number_of_mounts_is_bounded(world, plan):
    secrets = [f"p{number}/.env" for number in range(40)]
    sources = [f"p{number}/f{other}" for number in range(40) for other in range(20)]
    write(world.repo, dict.fromkeys(secrets + sources, ""))
    mounts = plan(*(world.repo / name for name in secrets))

    assert len(mounts.readable) <= 300
    assert all(is_mounted(world.repo / name, mounts) for name in sources)
    assert {world.repo / name for name in secrets} <= set(mounts.denied)


def test_a_file_in_a_system_folder_is_denied(plan):
    assert Path("/etc/hosts") in plan(Path("/etc/hosts")).denied


def test_denials_hold_alone_where_nothing_is_rebuilt(world, local, model, monkeypatch):
    monkeypatch.setattr("cic.sandbox.mounts._would_lose_home", lambda: True)
    hidden = [".claude.json", ".codex/history.jsonl"]
    write(world.codex_home, {"other.sqlite-shm": "x"})
    result = ask(local(), "codex_consult", f"{plant(world.home, hidden)}; ls -A ~")

    assert result["ok"], result
    assert ".claude.json" in output(model)
    assert read_of(hidden, output(model)) == []


def test_nothing_is_rebuilt_where_home_lies_behind_a_link_in_the_root(world, plan, monkeypatch):
    monkeypatch.setattr("cic.sandbox.mounts.islink", lambda path: path == f"/{world.top.parts[1]}")

    assert not plan().readable


def test_a_worktree_and_a_linked_toolchain_work_in_a_crowded_home(world, local, model):
    write(world.home, {f".tool{number}/file": "" for number in range(150)})
    write(world.top, {"dotfiles/vendor/mytool": f"#!/bin/sh\n{RAN}\n", "dotfiles/bin/other": ""})
    (world.top / "dotfiles/vendor/mytool").chmod(0o755)
    (world.top / "dotfiles/bin/mytool").symlink_to("../vendor/mytool")
    (world.home / "bin").symlink_to(world.top / "dotfiles/bin")
    world.git("clone", "-q", ".", world.home / "main")
    world.git("worktree", "add", "-q", "../side", cwd=world.home / "main")
    server = local(cwd=world.home / "side", env={"PATH": f"{world.home}/bin:{world.env['PATH']}"})
    ask(server, "codex_consult", "git log -1 && mytool")

    assert "ran-42" in output(model)


def test_a_file_that_is_new_in_codexs_home_is_not_mounted(world, plan):
    assert not is_mounted(world.codex_home / "config.toml", plan())
    assert is_mounted(world.codex_home / "config.toml", plan(workspace=world.codex_home))


def test_a_lock_that_comes_and_goes_is_not_mounted(world, plan):
    write(world.home, {".gitconfig.lock": "", ".notes.swp": "", "Cargo.lock": ""})
    names = {path.name for path in map(Path, plan().readable) if path.parent == world.home}

    assert names == {".gitconfig", "Cargo.lock"}
