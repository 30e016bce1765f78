"""The rules of the profile for macOS, with the same denials enforced by this machine's sandbox."""

import os
import subprocess
from pathlib import Path

import pytest
import trio

from cic.codex import pins
from cic.sandbox import open as opening
from cic.sandbox import reach
from cic.scratch import pool
from tests.support.permissive import RAN, TIERS, ask, mark, output, plant, read_of
from tests.support.world import until, write


@pytest.fixture
def profiles(monkeypatch):
    """The filesystem and network of each profile, as on macOS."""
    made, real = [], pins.profile_pins

    def note(filesystem, network):
        made.append((filesystem, network))
        return real(filesystem, network)

    monkeypatch.setattr(reach, "HAS_ALLOW_LIST", False)
    monkeypatch.setattr(pool, "RENAMES_SLOTS", True)
    monkeypatch.setattr(pins, "profile_pins", note)
    return made


@pytest.mark.parametrize("tool", TIERS)
def test_denials_hide_the_source_and_secrets_and_cover_nothing_needed(
    world, in_process_server, model, profiles, tool
):
    world.commit({".gitignore": "node_modules\n"})
    world.git("worktree", "add", "-q", "../worktree")
    world.git("remote", "add", "origin", f"https://me:{mark('token')}@example.com/a")
    hidden = ["repo/.env", "worktree/.env", "worktree/src", "home/.ssh/id", "home/.zshenv"]
    shown = ["worktree/node_modules/m/i.js", "home/anywhere/tool"]
    reads = plant(world.top, hidden + shown)
    server = in_process_server(cwd=world.top / "worktree", scratch_mode="auto")
    earlier = server.call("codex_consult", question=mark("earlier"))
    command = (
        f"{reads}; cat {world.repo}/.git/config; grep -rh mark- {world.jobs}; git log && {RAN}"
    )
    result = ask(server, tool, command)

    assert (earlier["ok"], result["meta"]["scratch_mode"]) == (True, "plain")
    assert read_of([*hidden, *shown, "token", "earlier"], output(model)) == shown
    assert "ran-42" in output(model)
    filesystem, network = profiles[-1]
    denied = [Path(path) for path, access in filesystem.items() if access == "deny"]
    needed = [Path(path) for path, access in filesystem.items() if access == "write"]
    needed += [world.repo / ".git/objects", world.top / "worktree/node_modules"]
    # A denial takes `stat` too, so git and node would fail on the way down.
    assert [path for path in denied if any(at.is_relative_to(path) for at in needed)] == []
    assert (filesystem[":root"], ":minimal" in filesystem) == ("read", False)
    assert network == {"enabled": False}
    # Nothing stops a command from replacing one of these with a link.
    assert not [path for path in needed if path.name in (".agents", ".codex", ".aws")]


@pytest.mark.parametrize(("hosts", "has_loopback"), [("pypi.org", False), ("localhost", True)])
def test_the_hosts_loopback_opens_only_by_name(in_process_server, profiles, hosts, has_loopback):
    server = in_process_server(scratch_mode="auto", allow_hosts=hosts)
    status = server.call("codex_status")
    ask(server, "codex_delegate")

    network = profiles[-1][1]
    assert (status["sockets"], "no private loopback" in status["sockets_detail"]) == (False, True)
    assert (network["allow_local_binding"], network["domains"]) == (has_loopback, {hosts: "allow"})
    assert not network["dangerously_allow_all_unix_sockets"]


def test_another_apps_container_is_denied_without_a_look(
    world, in_process_server, profiles, monkeypatch
):
    folder = "Library/Group Containers/2BUA8C4S2C.com.1password"
    write(world.home, {f"{folder}/vault": ""})
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path=".": listed.append(str(path)) or scandir(path))
    ask(in_process_server(scratch_mode="auto"), "codex_consult")

    assert profiles[-1][0][str(world.home / folder)] == "deny"
    assert not [path for path in listed if "Group Containers" in path]


def test_a_tree_is_never_used_twice_at_one_path(world, in_process_server, model, profiles):
    server, seen = in_process_server(scratch_mode="auto"), set()
    for _ in range(2):
        seen.add(ask(server, "codex_delegate", verify="pwd | cksum")["verification"]["output_tail"])
        until(lambda: [*world.trees.glob("*/swept")])

    assert (len(seen), len([*world.trees.iterdir()])) == (2, 2)


def test_a_daemon_of_the_run_is_killed_and_no_other(tmp_path):
    def daemon(temp):
        return subprocess.Popen(["sleep", "30"], env={"TMPDIR": str(temp)}, start_new_session=True)

    with daemon(tmp_path / "a") as ours, daemon(tmp_path / "ab") as other:
        trio.run(opening._kill_daemons, tmp_path / "a")

        assert (ours.wait(10), other.poll()) == (-9, None)
        other.kill()


def test_the_folder_is_taken_from_git_not_from_how_it_was_typed(world, bench):
    world.commit({"src/a": ""})
    (world.top / "SRC").symlink_to(world.repo / "src")
    run = bench.delegate(cwd=world.top / "SRC")

    assert run.sandbox.cwd == run.sandbox.root / "src"
