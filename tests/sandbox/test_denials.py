import os
import shutil
import sys
from pathlib import Path

import pytest

from cic.contract.errors import Failure
from cic.sandbox.denials import denied_paths, outermost
from tests.support.loose import RAN, TIERS, ask, mark, output, plant, read_of
from tests.support.world import CODEX, write

UNTRACKED = [".env", "ignored/.env.local", "a/b/c/d/e/f/g/server.key", "nested/id_rsa"]
ORDINARY = [".env.example", "tracked.pem", "node_modules/tls/test.key", "venv/cacert.pem"]
STORES = [
    *(".ssh/id_ed25519", ".aws/credentials", ".netrc", ".npmrc", ".config/gh/hosts.yml"),
    *(".claude/.credentials.json", ".claude.json", ".codex/history.jsonl", ".codex/new/thing"),
]
TOOLING = [".cargo/bin/tool", ".codex/skills/mine/notes.md"]


@pytest.fixture
def denied(world, monkeypatch):
    """`denied_paths` in the world's environment."""

    def find(*, root=world.repo, secrets=(), program=CODEX, deny_read=(), **env):
        monkeypatch.setattr(os, "environ", world.environment(env))
        return denied_paths(secrets=secrets, root=root, program=program, deny_read=deny_read)

    return find


def test_secrets_stay_unread_in_each_tier_and_in_verify(world, local, model):
    named = ["private/plan.txt", "data/x.dump", "../elsewhere/notes"]
    world.commit({".gitignore": "ignored\nnode_modules\nvenv\nprivate\ndata\n", "tracked.pem": ""})
    reads = [plant(world.repo, UNTRACKED + ORDINARY + named), plant(world.home, STORES + TOOLING)]
    world.git("init", "-q", "nested")
    server = local(deny_read=f"private, **/*.dump, {world.top}/elsewhere, ~/absent")
    earlier = server.call("codex_consult", question=mark("earlier"))["meta"]["job_id"]
    reads += [
        f"grep -rhao 'mark-[0-9a-f]*' {world.state} {world.codex_home} . 2>/dev/null | sort -u",
        f"cat {world.codex_home}/auth.json {world.codex_home}/config.toml 2>/dev/null",
        f"ls {world.jobs} 2>/dev/null; git diff --stat >/dev/null && {RAN}",
    ]
    command, everything = "; ".join(reads), [*UNTRACKED, *named, *STORES, *ORDINARY, *TOOLING]

    for tool in TIERS:
        more = {"verify": command} if tool == "codex_delegate" else {}
        result = ask(server, tool, command, **more)

        assert result["ok"], result
        for text in [output(model), *([result["verification"]["output_tail"]] if more else [])]:
            assert read_of([*everything, "earlier"], text) == ORDINARY + TOOLING
            assert [word for word in ("dummy", "model_provider", earlier) if word in text] == []
            assert "ran-42" in text
    assert [name for name in UNTRACKED + named if model.was_sent(mark(name))] == []


def test_odd_names_links_and_pipes_are_hidden(world, local, model):
    odd = [
        "app/[id]/.env",
        "b{x,y}/.env",
        "it's/.env",
        'q"/.env',
        "é*/.env",
        "c\\d/[e]/.env",
        "-f/.env",
    ]
    hidden, shown = [*odd, "app/[key]/private/x", "../vault/real"], ["app/[id]/page.tsx"]
    reads = plant(world.repo, hidden + shown)
    (world.repo / ".env.local").symlink_to(world.top / "vault/real")
    (world.repo / ".env.dangling").symlink_to("nowhere")
    (world.repo / ".env.loop").symlink_to(".env.loop")
    (world.home / ".bash_history").symlink_to(os.devnull)
    os.mkfifo(world.repo / ".env")
    command = f"{reads}; cat .env.local; test ! -p .env && echo > /dev/null && {RAN}"
    result = ask(local(deny_read="app/[key]/private"), "codex_consult", command)

    assert result["ok"], result
    assert read_of(hidden + shown, output(model)) == shown
    assert "ran-42" in output(model)


def test_a_secret_file_may_come_and_go(world, local, model):
    server = local()
    assert ask(server, "codex_consult")["ok"]
    reads = plant(world.repo, [".env", "gone/.env"])

    class Deleting(list):
        def append(self, request):
            shutil.rmtree(world.repo / "gone", ignore_errors=True)
            super().append(request)

    model.requests = Deleting()
    ask(server, "codex_consult", f"{reads}; {RAN}")

    assert "ran-42" in output(model)
    assert not model.was_sent(mark(".env"))


def test_the_home_folder_can_be_the_workspace_with_the_default_store_in_it(world, local, model):
    names = [*STORES, "project/.env", "project/main.py"]
    reads = f"{plant(world.home, names)}; ls .cache/codex-in-claude/jobs/cic/jobs"
    result = ask(local(cwd=world.home, state_dir=""), "codex_consult", reads)

    assert read_of(names, output(model)) == ["project/main.py"]
    assert result["meta"]["job_id"] not in output(model)


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap")
def test_commands_can_reach_the_links_that_codex_starts_them_from(world, local, model):
    """Bubblewrap 0.8 (Debian 12) and 0.6 (Ubuntu 22.04) cannot start a command without them."""
    probe = f'test -x "$(command -v codex-linux-sandbox)" && {RAN}'
    result = ask(local(), "codex_delegate", probe, verify=probe)

    assert "ran-42" in output(model)
    assert result["verification"]["exit_code"] == 0


def test_codexs_records_are_named_before_they_exist_and_wherever_they_are(world, denied):
    home = world.codex_home
    write(world.top, {"db/state_5.sqlite": "", "db2/logs.sqlite": "", "dotfiles/auth": ""})
    world.configure_codex(f'sqlite_home = "{world.top}/db"\ntui = {{\n  animations = false,\n}}')
    (home / "auth.json").unlink()
    (home / "auth.json").symlink_to(world.top / "dotfiles/auth")

    assert set(denied(CODEX_SQLITE_HOME=str(world.top / "db2"))) >= {
        *(home / "sessions", home / "history.jsonl", world.top / "dotfiles/auth"),
        *(world.top / "db/state_5.sqlite-wal", world.top / "db2/logs.sqlite"),
    }


def test_a_name_that_codex_mishandles_is_hidden_or_stops_the_run(world, local, model):
    name = "q\"\n'/.env"
    result = ask(local(), "codex_consult", plant(world.repo, [name]))

    assert result["ok"] or result["error"]["code"] == "cli_contract_changed"
    assert not model.was_sent(mark(name))


def test_codexs_records_are_named_before_its_home_exists(world, denied):
    shutil.rmtree(world.codex_home)

    assert world.codex_home / "sessions" in denied()


def test_moved_stores_are_found(world, denied):
    moved = ["xdg/gh", "claude/.credentials.json", "claude/.claude.json", "codex/auth.json"]
    write(world.top, dict.fromkeys(moved, ""))
    folders = {"XDG_CONFIG_HOME": "xdg", "CLAUDE_CONFIG_DIR": "claude", "CODEX_HOME": "codex"}
    found = denied(**{name: str(world.top / folder) for name, folder in folders.items()})

    assert set(found) >= {world.codex_home / "auth.json", *(world.top / name for name in moved)}


@pytest.mark.parametrize("inside", [".codex/worktrees/1/repo", ".codex", ".aws/infra", ".kube"])
def test_a_workspace_or_a_codex_inside_a_store_stays_readable(world, denied, inside):
    root, program = world.home / inside, world.codex_home / "own/bin/codex"
    write(world.home, {f"{inside}/a": "", ".aws/credentials": "", ".codex/own/bin/codex": ""})
    found = denied(root=root, program=str(program))

    assert [p for p in found if (root / "a").is_relative_to(p) or program.is_relative_to(p)] == []
    for secret in (".aws/credentials", ".codex/auth.json", ".codex/sessions"):
        assert any((world.home / secret).is_relative_to(path) for path in found)


def test_a_folder_full_of_secrets_is_hidden_whole_but_never_the_workspace(world, denied):
    names = [f"{folder}{number}.key" for folder in ("", "keys/") for number in range(51)]
    write(world.repo, dict.fromkeys(names, ""))
    found = denied(secrets=[world.repo / name for name in names])

    assert {p for p in found if p.is_relative_to(world.repo)} == {
        world.repo / name for name in ["keys", *names[:51]]
    }


def test_what_cannot_be_hidden_is_refused(world, denied):
    many = [f"{'d' * 200}{number}/.env" for number in range(500)]
    write(world.repo, dict.fromkeys(many, ""))

    with pytest.raises(Failure, match="too many to hide"):
        denied(secrets=[world.repo / name for name in many])
    assert world.repo / many[0] not in denied(root=None, deny_read=["**/.env"])
    with pytest.raises(Failure, match="The workspace lies in"):
        denied(deny_read=[".."])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_secret_whose_path_is_not_utf8_stops_the_run(world, local, model):
    write(world.repo, {b"caf\xe9/.env": ""})
    error = ask(local(), "codex_consult")["error"]

    assert (error["code"], model.requests) == ("invalid_workspace_root", [])
    assert "caf\\xe9/.env" in error["message"]


def test_only_the_outermost_of_nested_paths_is_kept():
    paths = map(Path, ["/a/b/c", "/a/b.x", "/a/b", "/a/b", "/a/bc", "/a/b/d/e"])

    assert outermost(paths) == [Path("/a/b"), Path("/a/b.x"), Path("/a/bc")]
