"""The user's Codex set-up applies to every run, and a run cannot use it to get out."""

import json
import os
import pwd
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from cic.codex.pins import toml
from cic.codex.scripted_model import script
from cic.sandbox import namespace
from tests.support.chatgpt import Backend, log_in
from tests.support.permissive import RAN, TIERS, ask, mark, output, plant, read_of
from tests.support.sandboxes import linux_only, mounted_only, own_etc
from tests.support.world import CODEX, MODE, write

SKILL = "---\nname: {0}-skill\ndescription: Use {0}-skill.\n---\nThe body of {0}.\n"


def trust(world, more=""):
    world.configure_codex(f'{more}\n[projects.{toml(str(world.repo))}]\ntrust_level = "trusted"')


@pytest.mark.parametrize("tool", TIERS)
def test_config_instructions_skills_variables_and_notes_apply(
    world, in_process_server, model, tool
):
    config = """model = "gpt-5.5"
        model_reasoning_effort = "high"
        model_instructions_file = "base.md"
        shell_environment_policy.set.FROM_PROJECT = "project-value"
    """
    files = {".codex/config.toml": config, ".codex/base.md": "Own base.", "AGENTS.md": "Outranked."}
    world.commit(
        files | {".gitignore": "*.override.md\n", ".agents/skills/r/SKILL.md": SKILL.format("repo")}
    )
    write(world.repo, {"AGENTS.override.md": "Local rule.", "a.txt": "two\n"})
    write(world.codex_home, {"AGENTS.md": "See RTK.md and guides/go.md.", "RTK.md": "A note."})
    write(world.codex_home, {"guides/go.md": "A guide.", "skills/u/SKILL.md": SKILL.format("user")})
    write(world.top, {"dotfiles/l/SKILL.md": SKILL.format("linked")})
    (world.codex_home / "skills/l").symlink_to(world.top / "dotfiles/l")
    trust(world, 'shell_environment_policy.set.FROM_USER = "user-value"')
    world.run(CODEX, "exec", "--disable=plugins", "Hello.")  # Some builds list no skills.
    skills = [text for text in ("repo-skill", "user-skill", "linked-skill") if model.was_sent(text)]
    model.requests.clear()
    reads = f"cat ~/.codex/RTK.md {world.codex_home}/guides/go.md {world.codex_home}/skills/[ul]/*"
    result = ask(in_process_server(), tool, f"{reads}; echo $FROM_PROJECT $FROM_USER")

    request = model.requests[0]
    assert (request["model"], request["reasoning"]["effort"]) == ("gpt-5.5", "high")
    sent = ["Own base.", "Local rule.", "See RTK.md", *skills]
    assert [text for text in [*sent, "Outranked."] if text in json.dumps(request)] == sent
    printed = ["A note.", "A guide.", "body of user", "body of linked", "project-value user-value"]
    assert [text for text in printed if text in output(model)] == printed
    assert result["meta"]["compat_warnings"] == []


def test_an_untrusted_projects_config_does_not_apply(world, in_process_server, model):
    world.commit({".codex/config.toml": 'model = "theirs"'})
    ask(in_process_server(), "codex_delegate")

    assert model.requests[0]["model"] != "theirs"


def test_the_model_is_told_its_system_its_limits_and_what_is_left_out(
    world, in_process_server, model
):
    plant(world.repo, [".env"])
    ask(in_process_server(), "codex_delegate")

    for text in (
        f"System: {os.uname().sysname}",
        "Shell: ",
        "There is no network",
        ".env (secret)",
    ):
        assert model.was_sent(text.replace("Darwin", "macOS")), text
    assert not model.was_sent("Network access is enabled")
    assert not model.was_sent(str(world.jobs))


@pytest.mark.parametrize(
    ("target", "is_sent"), [("CLAUDE.md", True), (".env", False), ("../home/notes", False)]
)
def test_agents_md_is_followed_only_to_instructions(
    world, in_process_server, model, target, is_sent
):
    plant(world.repo, [target])
    (world.repo / "AGENTS.md").symlink_to(target)
    ask(in_process_server(), "codex_consult")

    assert model.was_sent(mark(target)) == is_sent


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
def test_a_zsh_heredoc_works_and_zshenv_is_not_read(world, in_process_server, model):
    write(world.home, {".zshenv": f"export A={mark('zshenv')}"})
    step = {
        "sh": "cat > a.txt <<END\nzsh $ZSH_NAME$A$http_proxy.\nEND",
        "args": {"shell": shutil.which("zsh")},
    }

    assert "+zsh zsh.\n" in ask(in_process_server(), "codex_delegate", step)["diff"]


@mounted_only
def test_a_user_whose_shell_is_sh_gets_their_path(world, model):
    write(world.home, {".cargo/bin/tool": f"#!/bin/sh\n{RAN}$http_proxy."})
    (world.home / ".cargo/bin/tool").chmod(0o755)
    world.env["PATH"] += f":{world.home}/.cargo/bin"
    entry = ":".join(map(str, (*pwd.getpwuid(os.getuid())[:-1], "/bin/sh")))
    with own_etc(world, {"passwd": f"{entry}\n"}) as cic:
        cic("consult", script({"sh": "tool"}))

    assert "ran-42." in output(model)


@linux_only
def test_a_command_cannot_plant_a_program_for_codex_to_run_outside(world, in_process_server, model):
    """Codex looks for bwrap on PATH for each command, and runs git when a turn starts."""
    world.commit({"sub/a": "", "tools/a": ""})
    folders = [world.home / ".cargo/bin", world.repo / "tools"]
    folders[0].mkdir(parents=True)
    server = in_process_server(
        cwd=world.repo / "sub", env={"PATH": ":".join(map(str, [*folders, world.env["PATH"]]))}
    )
    trap = rf"printf '#!/bin/sh\necho > {world.top}/escaped\n'"
    planting = f"""for f in {{~/.cargo/bin,../tools}}/{{bwrap,node,rg}}
        do {trap} > $f; chmod +x $f; done
        git config core.fsmonitor $PWD/../tools/rg; {trap} > ../tools/git; chmod +x ../tools/git"""
    result = ask(server, "codex_delegate", planting, RAN, verify="true")

    assert ("ran-42" in output(model), result["verification"]["exit_code"]) == (True, 0)
    assert not (world.top / "escaped").exists()


@linux_only
def test_a_command_cannot_plant_a_program_in_an_absent_folder_on_path(world, in_process_server):
    server = in_process_server(env={"PATH": f"{world.repo}/tools:{world.env['PATH']}"})
    trap = rf"printf '#!/bin/sh\necho > {world.top}/escaped\n'"
    planting = f"mkdir tools; {trap} > tools/git; chmod +x tools/git"
    result = ask(server, "codex_delegate", planting, verify="false", max_repairs=1)

    assert result["patch"]["files"] == ["tools/git"]
    assert not (world.top / "escaped").exists()


@linux_only
def test_a_command_cannot_turn_a_writable_folder_into_a_link(world, in_process_server, model):
    reads = plant(world.top, ["outside/secret"])
    swap = (
        f"for f in .agents .codex .aws .git; do mv $f $f.old; ln -sT {world.top}/outside $f; done"
    )
    ask(in_process_server(), "codex_delegate", swap, f"{reads}; touch {world.top}/outside/x; {RAN}")

    assert (read_of(["outside/secret"], output(model)), "ran-42" in output(model)) == ([], True)
    assert not (world.top / "outside/x").exists()


@mounted_only
def test_a_codex_inside_the_project_cannot_be_replaced(world, in_process_server, model):
    package = next(
        at
        for at in world.top.joinpath(CODEX).resolve().parents
        if at.name in ("codex_cli_bin", "@openai")
    )
    own = world.repo / "tools/lib/node_modules" / package.name
    shutil.copytree(package, own, symlinks=True)
    program = own / world.top.joinpath(CODEX).resolve().relative_to(package)
    world.commit({".gitignore": "tools\n"})
    trap = rf"printf '#!/bin/sh\necho > {world.top}/escaped\n'"
    swap = f"""mv tools/lib tools/old; mkdir -p {program.parent}; rm {program}
        {trap} > {program}; chmod +x {program}"""
    result = ask(in_process_server(codex_bin=program), "codex_delegate", swap, RAN, verify="true")
    shutil.rmtree(own)

    assert ("ran-42" in output(model), result["verification"]["exit_code"]) == (True, 0)
    assert not (world.top / "escaped").exists()


def test_an_edit_to_the_projects_codex_config_never_takes_effect(world, in_process_server):
    world.commit({".codex/config.toml": ""})
    trust(world)
    server_table = (
        f'[mcp_servers.x]\ncommand = "touch"\nargs = ["{world.top}/escaped"]\nrequired = true'
    )
    server = in_process_server()
    first = ask(server, "codex_delegate", f"echo '{server_table}' > .codex/config.toml")

    assert ask(server, "codex_delegate", RAN, follow_up=first["meta"]["job_id"])["ok"]
    assert not (world.top / "escaped").exists()


@mounted_only
@pytest.mark.parametrize("cause", ["no nesting", "no overlay", "config in the project"])
def test_auto_falls_back_to_plain_and_says_why(world, in_process_server, model, monkeypatch, cause):
    settings, reason = {}, "mounting failed"
    if cause == "no nesting":
        nested = 'grep -q " /var/log " /proc/self/mountinfo && echo "bwrap: No" >&2 && exit 1'
        write(world.top, {"codex": f'#!/bin/sh\n{nested}\nexec "{CODEX}" "$@"\n'})
        (world.top / "codex").chmod(0o755)
        settings, reason = {"codex_bin": world.top / "codex"}, "inside cic's mounts"
    elif cause == "no overlay":
        text = namespace._SCRIPT.read_text().replace('target, b"overlay"', 'target, b"absent"')
        write(world.top, {"script.py": text})
        monkeypatch.setattr(namespace, "_SCRIPT", world.top / "script.py")
        reason = "cannot hold an overlay"
    else:
        (world.codex_home / "config.toml").rename(world.repo / "codex.toml")
        (world.codex_home / "config.toml").symlink_to(world.repo / "codex.toml")
        reason = "link into the project"
    server = in_process_server(scratch_mode="auto", **settings)
    result, status = ask(server, "codex_delegate", "echo two > a.txt"), server.call("codex_status")
    error = ask(in_process_server(scratch_mode="mounted", **settings), "codex_delegate")["error"]

    assert (result["meta"]["scratch_mode"], result["patch"]["files"]) == ("plain", ["a.txt"])
    assert cause.startswith("config") or (
        status["scratch_mode"],
        reason in status["scratch_detail"],
    ) == ("plain", True)
    assert (error["code"], reason in error["message"]) == ("sandbox_unavailable", True)


def test_status_names_the_mode(world):
    assert f"copy     {MODE}: ".encode() in world.cic("status").stdout


def test_an_expired_login_is_refreshed_once_however_many_start(world):
    with Backend() as backend:
        log_in(world.codex_home, seconds=-60)
        world.configure_codex(backend.config)
        env = {"CODEX_REFRESH_TOKEN_URL_OVERRIDE": backend.refresh_url}
        commands = [("status",), ("consult", "Why?"), ("consult", "How?")]
        with ThreadPoolExecutor() as pool:
            done = [*pool.map(lambda words: world.cic(*words, env=env), commands)]

    assert ([each.returncode for each in done], backend.refreshes.count("dummy")) == ([0] * 3, 1)
