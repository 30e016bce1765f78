import os
import sys

from cic.codex.environment import codex_environment
from tests.support.permissive import ask, mark, output, read_of
from tests.support.world import write

HOSTS = ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN", "UV_PROJECT_ENVIRONMENT", "UV", "GIT_DIR"]
USERS = ["DATABASE_URL", "CODEX_API_KEY", "AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK"]
PASSED = ["JAVA_HOME", "NPM_TOKEN", "APP_MODE", "UV_INDEX"]


def test_commands_see_toolchain_variables_and_pass_env_and_codex_none_of_the_hosts(
    world, in_process_server, model
):
    names = [*HOSTS, *USERS, *PASSED, "EXPORTED"]
    write(world.home, dict.fromkeys([".profile", ".bashrc"], f"export A={mark('EXPORTED')}"))
    world.configure_codex('[shell_environment_policy]\ninherit = "none"\ninclude_only = ["*"]')
    server = in_process_server(
        env={name: mark(name) for name in names[:-1]},
        pass_env="NPM_TOKEN, app_*, UV_INDEX",
        codex_bin=world.fake_codex(f"env > {world.top}/seen"),
    )
    look = "{ env; bash -lc env; cat /proc/*/environ; } 2>&1 | grep -ao 'mark-[0-9a-f]*' | sort -u"
    result = ask(server, "codex_delegate", {"sh": look, "args": {"login": True}}, look, verify=look)

    assert read_of(names, output(model)) == PASSED
    assert read_of(names, result["verification"]["output_tail"]) == PASSED
    seen = (world.top / "seen").read_text()
    assert read_of(names, seen) == USERS + PASSED
    assert "CODEX_IN_CLAUDE" not in seen


def test_our_own_virtual_environment_is_left_behind_but_not_the_users(monkeypatch):
    monkeypatch.setattr(sys, "prefix", "/ours")
    monkeypatch.setattr(os, "environ", {"VIRTUAL_ENV": "/ours", "PATH": "/ours/bin:/theirs/bin"})
    assert codex_environment([]) == {"PATH": "/theirs/bin"}

    os.environ["VIRTUAL_ENV"] = "/theirs"
    assert codex_environment([])["VIRTUAL_ENV"] == "/theirs"


def test_a_relative_codex_home_means_the_same_folder_wherever_codex_starts(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {"CODEX_HOME": "mine"})

    assert codex_environment([])["CODEX_HOME"] == str(tmp_path.resolve() / "mine")
