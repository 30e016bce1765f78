"""What commands cannot read."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from cic.base.paths import outermost
from cic.contract.errors import Failure
from cic.sandbox.denials import as_denials, private_paths
from cic.scratch import secret_search
from tests.support.permissive import RAN, TIERS, ask, mark, output, plant, read_of
from tests.support.sandboxes import large, linux_only, mounted_only, paused
from tests.support.world import MODE, write

UNTRACKED = [".env", "ignored/.env.local", "a/b/c/d/e/f/g/server.key", "nested/id_rsa"]
UNTRACKED += [".claude/settings.local.json", "secrets/token", "large/deep/.env"]
ORDINARY = [".env.example", "tracked.pem", "node_modules/tls/test.key", "venv/cacert.pem"]
STORES = [
    *(".ssh/id_ed25519", ".aws/credentials", ".netrc", ".npmrc", ".config/gh/hosts.yml"),
    *(".claude/.credentials.json", ".claude.json", ".codex/history.jsonl", ".codex/new/thing"),
    *(".secrets", ".cargo/credentials.toml", ".gradle/gradle.properties", ".zshenv"),
]
TOOLING = [".cargo/bin/tool", ".gradle/caches/jar", ".codex/skills/mine/notes.md"]


@pytest.fixture
def private(world, monkeypatch):
    def find(*needed, **env):
        monkeypatch.setattr(os, "environ", world.environment(env))
        return private_paths(needed)

    return find


def test_secrets_stay_unread_in_each_tier_and_in_verify(world, in_process_server, model):
    named = ["private/plan.txt", "data/x.dump", "../elsewhere/notes"]
    ignored = "ignored node_modules venv private data secrets large".replace(" ", "\n")
    world.commit({".gitignore": ignored, "tracked.pem": mark("tracked.pem") + "\n"})
    write(world.repo, large("large", {}))
    inside = UNTRACKED + ORDINARY + named
    reads = [
        plant(world.repo, inside),
        plant(world.home, STORES + TOOLING),
        f"cat {' '.join(inside)}",
    ]
    world.git("init", "-q", "nested")
    server = in_process_server(deny_read=f"private, **/*.dump, {world.top}/elsewhere, ~/absent")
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


def test_odd_names_links_and_pipes_are_hidden(world, in_process_server, model):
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
    reads = f"{plant(world.repo, hidden + shown)}; grep -Rh mark- . 2>/dev/null"
    (world.repo / ".env.local").symlink_to(world.top / "vault/real")
    (world.repo / ".env.dangling").symlink_to("nowhere")
    (world.repo / ".env.loop").symlink_to(".env.loop")
    (world.home / ".bash_history").symlink_to(os.devnull)
    os.mkfifo(world.repo / ".env")
    command = f"{reads}; cat .env.local; test ! -p .env && echo > /dev/null && {RAN}"
    result = ask(in_process_server(deny_read="app/[key]/private"), "codex_consult", command)

    assert result["ok"], result
    assert read_of(hidden + shown, output(model)) == shown
    assert "ran-42" in output(model)


def test_a_secret_file_may_come_and_go(world, in_process_server, model):
    server = in_process_server()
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


def test_the_home_folder_can_be_the_workspace_with_the_default_store_in_it(
    world, in_process_server, model
):
    names = [*STORES, "project/.env", "project/main.py"]
    reads = f"{plant(world.home, names)}; ls .cache/codex-in-claude/jobs/cic/jobs"
    result = ask(in_process_server(cwd=world.home, state_dir=""), "codex_consult", reads)

    assert read_of(names, output(model)) == ["project/main.py"]
    assert result["meta"]["job_id"] not in output(model)


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap")
def test_commands_can_reach_the_links_that_codex_starts_them_from(world, in_process_server, model):
    """Bubblewrap 0.8 (Debian 12) and 0.6 (Ubuntu 22.04) cannot start a command without them."""
    probe = f'test -x "$(command -v codex-linux-sandbox)" && {RAN}'
    result = ask(in_process_server(), "codex_delegate", probe, verify=probe)

    assert "ran-42" in output(model)
    assert result["verification"]["exit_code"] == 0


@linux_only
@pytest.mark.parametrize("tool", TIERS)
def test_nothing_outside_the_allow_list_is_readable(world, in_process_server, model, tool):
    hidden = ["repo/.env", "repo/notes", "sibling/.env", "sibling/main.py", "home/Documents/tax"]
    hidden += ["home/.local/share/app/data", "other/src/a", "other/lib/b", "home/.local/bin/.env"]
    shown = ["other/bin/tool", "home/.local/bin/own", "sdk/lib/runtime", "scripts/one.sh"]
    hidden += ["scripts/two.sh", "home/.cache/browser/history"]
    world.git("worktree", "add", "-q", "../worktree")
    world.git("remote", "add", "origin", f"https://me:{mark('token')}@example.com/a")
    reads = plant(world.top, [*hidden, *shown])
    write(world.top, {"sdk/bin/cc": "", "worktree/a.txt": "two\n"})
    for project in ("other", "scripts"):
        world.git("init", "-q", world.top / project)
    (world.home / ".local/bin/cc").symlink_to(world.top / "sdk/bin/cc")
    (world.home / ".local/bin/one").symlink_to(world.top / "scripts/one.sh")
    path = f"{world.env['PATH']}:{world.top}/other/bin:{world.home}/.local/bin:{world.home}"
    command = (
        f"{reads}; git remote -v; git config -l; cat {world.repo}/.git/config; git log && {RAN}"
    )
    ask(in_process_server(cwd=world.top / "worktree", env={"PATH": path}), tool, command)

    assert read_of([*hidden, *shown, "token"], output(model)) == shown
    assert "ran-42" in output(model)


def test_other_roots_and_allow_read_are_readable_but_for_their_secrets(world, model):
    shown = ["root/a.py", "sibling/deep/a.py", "sibling/.env.test", "home/.aws/config"]
    hidden = ["root/deep/.env", "sibling/.env", "home/.aws/credentials", "sibling/denied"]
    reads = plant(world.top, shown + hidden)
    world.git("init", "-q", world.top / "root")
    world.git("remote", "add", "o", f"https://{mark('token')}@example.com", cwd=world.top / "root")
    server = world.serve(
        client={"roots": [world.repo, world.top / "root"]},
        allow_read=f"../sibling, {world.top}/sibling/.env.test, ~/.aws/config, ~/absent",
        deny_read="../sibling/denied",
    )
    ask(
        server,
        "codex_delegate",
        f"{reads}; cat {world.top}/root/.git/config; touch {world.top}/root/x",
    )

    assert read_of([*shown, *hidden, "token"], output(model)) == shown
    assert not (world.top / "root/x").exists()


def test_allow_read_can_name_one_of_the_projects_own_secret_files(world, in_process_server, model):
    shown, hidden = [".env.test", "new/.env", "large/.env.test"], [".env", "large/.env", ".env.ci"]
    world.commit({".gitignore": "/.env*\nlarge\n"})
    write(world.repo, large("large", {}) if MODE == "mounted" else {})
    plant(world.repo, shown + hidden)
    server = in_process_server(allow_read=", ".join([*shown, ".env.ci", "."]), deny_read=".env.ci")
    result = ask(server, "codex_delegate", f"cat {' '.join(shown + hidden)}; echo x >> new/.env")

    assert read_of(shown + hidden, output(model)) == shown
    assert (result["patch"], {*shown} & {e["path"] for e in result["left_out"]}) == (None, set())


def test_a_repository_around_the_home_folder(world, in_process_server, model):
    names = [*STORES[:8], ".codex/sessions/old.jsonl", "notes/plan.md"]
    plant(world.home, names)
    world.git("init", "-q", cwd=world.home)
    world.commit({".gitignore": "*\n!.gitignore\n"}, cwd=world.home)
    server = in_process_server(cwd=world.home, state_dir="", scratch_mode="auto")
    ask(server, "codex_delegate", "grep -Rh mark- .")

    assert read_of(names, output(model)) == ["notes/plan.md"]


@mounted_only
def test_a_secret_saved_by_rename_or_made_later_stays_hidden(world, in_process_server, model):
    saved = [
        "home/.cargo/credentials.toml",
        "repo/large/a/.env",
        "sibling/api/.env",
        "home/.claude.json",
    ]
    made, shown = ["repo/.env", "repo/small/.env", "sibling/.env"], ["sibling/api/app.py"]
    world.commit({".gitignore": "large\nsmall\n"})
    write(world.repo, {"small/a": "", **large("large", {})})
    reads = plant(world.top, saved + shown) + "".join(f" {world.top}/{name}" for name in made)

    def save():
        plant(world.top, made)
        for name in saved:
            write(world.top, {"draft": mark(name)})
            (world.top / "draft").rename(world.top / name)

    assert paused(world, in_process_server(allow_read="../sibling"), "codex_consult", reads, save)[
        "ok"
    ]
    assert read_of(saved + made + shown, output(model)) == shown


@pytest.mark.parametrize("how", ["status", "add .env", "update-index --skip-worktree .env"])
def test_a_tracked_placeholder_comes_as_committed(world, in_process_server, model, how):
    world.commit({".env": "KEY=placeholder\n\n\n\nPORT=1\n"})
    write(world.repo, {".env": f"KEY={mark('real')}\n\n\n\nPORT=1\n", "a.txt": "two\n"})
    world.git(*how.split())
    server, command = in_process_server(), "cat .env; git diff HEAD; git diff --cached; git log -p"
    for tool in TIERS:
        result = ask(server, tool, command, "sed -i.bak s/PORT=1/PORT=2/ .env; rm .env.bak")
        assert "KEY=placeholder" in output(model)

    assert not model.was_sent(mark("real"))
    assert result["left_out"] == [{"path": ".env", "reason": "local_values"}]
    assert world.cic("apply", result["meta"]["job_id"]).returncode == 0
    assert (world.repo / ".env").read_text() == f"KEY={mark('real')}\n\n\n\nPORT=2\n"


def test_a_dotfiles_repository_keeps_the_file_that_zshrc_links_to(world, in_process_server, model):
    world.commit({"zsh/rc": "alias l=ls\n", "vimrc": ""})
    write(world.repo, {"zsh/rc": f"export A={mark('rc')}\n", "vimrc": "set number\n"})
    (world.home / ".zshrc").symlink_to(world.repo / "zsh/rc")
    server = in_process_server()
    results = [ask(server, tool, "cat zsh/rc ~/.zshrc; git diff; git show") for tool in TIERS]

    assert not model.was_sent(mark("rc"))
    assert model.was_sent("+set number")
    denied = [{"path": "zsh/rc", "reason": "denied"}]
    assert results[1]["coverage"]["omitted"] == results[2]["left_out"] == denied


def test_what_the_users_own_profile_denies_stays_denied(world, in_process_server, model):
    hidden = ["repo/private/plan", "repo/deep/a.db", "home/.pyenv/private", "repo/b.dump"]
    shown = ["repo/open", "home/.pyenv/tool"]
    reads = f"{plant(world.top, hidden + shown)}; grep -Rh mark- ."
    world.configure_codex(
        """default_permissions = "mine"
        permissions.mine = { extends = "base", filesystem = { "~/.pyenv/private" = "deny" } }
        [permissions.base.filesystem]
        ":root" = "read"
        "/**/*.dump" = "deny"
        ":workspace_roots" = { private = "deny", "**/*.db" = "deny" }"""
    )
    server = in_process_server()
    for tool in TIERS:
        ask(server, tool, reads)
        assert read_of(hidden + shown, output(model)) == shown
    assert [name for name in hidden if model.was_sent(mark(name))] == []


def test_a_file_that_git_keeps_encrypted_is_hidden_though_tracked(world, in_process_server, model):
    for root in (world.repo, world.top / "sibling"):
        world.git("init", "-q", root)
        world.git("config", "filter.git-crypt.clean", "echo ciphertext", cwd=root)
        files = {".gitattributes": "vault filter=git-crypt", "vault": mark("vault")}
        world.commit(files, cwd=root)
        write(root, {".git/git-crypt/keys/default": mark("key")})
    reads = "; ".join(
        f"cat {at}/vault {at}/.git/git-crypt/keys/*" for at in (".", world.top / "sibling")
    )
    ask(in_process_server(allow_read="../sibling"), "codex_consult", reads)

    assert "ciphertext" in output(model)
    assert read_of(["vault", "key"], output(model)) == []


def test_a_folder_too_big_to_check_is_refused(world, in_process_server, monkeypatch):
    monkeypatch.setattr(secret_search, "MAX_ENTRIES", 1)
    write(world.top, {"sibling/a": "", "sibling/b": ""})

    assert (
        "files to check"
        in ask(in_process_server(allow_read="../sibling"), "codex_consult")["error"]["message"]
    )


def test_a_workspace_inside_a_denial_is_refused(in_process_server):
    assert (
        "The workspace lies in"
        in ask(in_process_server(deny_read=".."), "codex_consult")["error"]["message"]
    )


def test_codexs_records_are_named_before_they_exist_and_wherever_they_are(world, private):
    home = world.codex_home
    write(world.top, {"db/state_5.sqlite": "", "db2/logs.sqlite": "", "dotfiles/auth": ""})
    world.configure_codex(f'sqlite_home = "{world.top}/db"\ntui = {{\n  animations = false,\n}}')
    (home / "auth.json").unlink()
    (home / "auth.json").symlink_to(world.top / "dotfiles/auth")

    assert set(private(CODEX_SQLITE_HOME=str(world.top / "db2"))) >= {
        *(home / "sessions", home / "history.jsonl", world.top / "dotfiles/auth"),
        *(world.top / "db/state_5.sqlite-wal", world.top / "db2/logs.sqlite"),
    }


def test_a_name_that_codex_mishandles_is_hidden_or_stops_the_run(world, in_process_server, model):
    name = "q\"\n'/.env"
    result = ask(
        in_process_server(), "codex_consult", f"{plant(world.repo, [name])}; grep -Rh mark- ."
    )

    assert result["ok"] or result["error"]["code"] == "cli_contract_changed"
    assert not model.was_sent(mark(name))


def test_codexs_records_are_named_before_its_home_exists(world, private):
    shutil.rmtree(world.codex_home)

    assert world.codex_home / "sessions" in private()


def test_moved_stores_are_found(world, private):
    moved = ["xdg/gh", "claude/.credentials.json", "claude/.claude.json", "codex/auth.json"]
    write(world.top, dict.fromkeys(moved, ""))
    folders = {"XDG_CONFIG_HOME": "xdg", "CLAUDE_CONFIG_DIR": "claude", "CODEX_HOME": "codex"}
    found = private(**{name: str(world.top / folder) for name, folder in folders.items()})

    assert set(found) >= {world.codex_home / "auth.json", *(world.top / name for name in moved)}


@pytest.mark.parametrize("inside", [".codex/worktrees/1/repo", ".codex", ".aws/infra", ".kube"])
def test_a_workspace_or_a_codex_inside_a_store_stays_readable(world, private, inside):
    root, program = world.home / inside, world.codex_home / "own/bin/codex"
    write(world.home, {f"{inside}/a": "", ".aws/credentials": "", ".codex/own/bin/codex": ""})
    found = private(root, program)

    assert [p for p in found if (root / "a").is_relative_to(p) or program.is_relative_to(p)] == []
    for secret in (".aws/credentials", ".codex/auth.json", ".codex/sessions"):
        assert any((world.home / secret).is_relative_to(path) for path in found)


def test_a_folder_full_of_secrets_is_hidden_whole_unless_it_is_needed():
    paths = [Path(f"/p/{folder}{number}.key") for folder in ("", "keys/") for number in range(51)]

    assert {*as_denials(paths, [Path("/p")])} == {Path("/p/keys"), *paths[:51]}


def test_too_many_denials_are_refused():
    with pytest.raises(Failure, match="too many to hide"):
        as_denials([Path(f"/{'d' * 200}{number}/.env") for number in range(500)], [])


@linux_only
def test_a_secret_whose_path_is_not_utf8_is_hidden_or_stops_the_run(
    world, in_process_server, model
):
    write(world.top, {b"repo/caf\xe9/.env": mark("a"), b"sibling/caf\xe9/.env": mark("a")})
    reads = f"grep -Rh mark- . {world.top}/sibling; {RAN}"
    assert ask(in_process_server(), "codex_consult", reads)["ok"]
    result = ask(in_process_server(allow_read="../sibling"), "codex_consult", reads)

    assert result["ok"] if MODE == "mounted" else "caf\\xe9/.env" in result["error"]["message"]
    assert not model.was_sent(mark("a"))


def test_only_the_outermost_of_nested_paths_is_kept():
    paths = map(Path, ["/a/b/c", "/a/b.x", "/a/b", "/a/b", "/a/bc", "/a/b/d/e"])

    assert outermost(paths) == [Path("/a/b"), Path("/a/b.x"), Path("/a/bc")]
