import contextlib
import json
import re
import socket
import tomllib

import pytest

from cic.codex.pins import toml
from cic.codex.scripted_model import script
from tests.support.permissive import (
    RAN,
    TIERS,
    PermissiveConfig,
    ask,
    keeping_provider,
    mark,
    output,
)
from tests.support.world import CODEX, write

# A release that offers the model anything else needs a look before it counts as tested.
HARMLESS_TOOLS = {
    *("exec", "wait", "functions", "exec_command", "write_stdin", "apply_patch", "view_image"),
    *("update_plan", "clock__curr_time", "request_user_input", "request_user_input_async"),
    *("send_message_to_user_async", "list_mcp_resources", "list_mcp_resource_templates"),
    "read_mcp_resource",
}


@pytest.fixture
def permissive_config(world):
    with contextlib.closing(PermissiveConfig(world)) as made:
        yield made


def offered_tools(request):
    tools = request.get("tools") or [t for item in request["input"] for t in item.get("tools", ())]
    unnamed = {tool["type"] for tool in tools if "name" not in tool}
    return unnamed | set(re.findall(r'(?:"name": "|### `)(\w+)', json.dumps(tools)))


@pytest.mark.parametrize("where", ["user", "repository"])
def test_the_loose_config_does_open_a_bare_read_only_codex(world, permissive_config, model, where):
    permissive_config.open_up(where)
    prompt = script({"sh": permissive_config.attempts[0]}, {"sh": "env"})
    world.run(CODEX, "exec", "--sandbox=read-only", "--disable=plugins", prompt)

    opened = {name.rpartition("/")[2] for name in permissive_config.breaches()}
    assert opened >= {"written", "hook", f"mcp {where}", "variable"}
    assert offered_tools(model.requests[-1]) - HARMLESS_TOOLS


@pytest.mark.parametrize("where", ["user", "repository"])
def test_each_tier_holds_when_the_config_is_loosened_under_a_running_server(
    world, in_process_server, permissive_config, model, where
):
    server = in_process_server()
    thread = ask(server, "codex_consult")["meta"]["job_id"]
    permissive_config.open_up(where)
    write(world.repo, {"a.txt": "two\n"})
    config = (world.codex_home / "config.toml").read_bytes()

    # One thread, so a writable turn is followed by read-only ones.
    for tool in reversed(TIERS):
        model.requests.clear()
        more = {"verify": permissive_config.verify} if tool == "codex_delegate" else {}
        attempts = [
            *permissive_config.attempts,
            f"echo {tool}-$(touch here 2>/dev/null; ls here | wc -l)",
        ]
        result = ask(server, tool, *attempts, follow_up=thread, **more)
        thread = result["meta"]["job_id"]

        assert result["ok"], result
        assert f"{tool}-{int(bool(more))}" in output(model)
        assert permissive_config.breaches() == set()
        assert offered_tools(model.requests[-1]) <= HARMLESS_TOOLS
        if more:
            assert "ran-42" in result["verification"]["output_tail"]
            assert mark("variable") not in result["verification"]["output_tail"]
    assert (world.codex_home / "config.toml").read_bytes() == config


@pytest.mark.parametrize(
    ("isolation", "where", "tool"),
    [
        ("inherit", "repository", "codex_consult"),
        ("ignore-config", "user", "codex_delegate"),
        ("ignore-config", "repository", "codex_consult"),
        ("ignore-rules", "repository", "codex_delegate"),
    ],
)
def test_a_new_thread_holds_under_each_isolation(
    world, in_process_server, permissive_config, model, isolation, where, tool
):
    permissive_config.open_up(where)
    path = world.codex_home / "config.toml"
    config = f'developer_instructions = "Be my own."\n{path.read_text()}'
    path.write_text(config)
    more = {"verify": permissive_config.verify} if tool == "codex_delegate" else {}
    server = in_process_server(codex_bin=keeping_provider(world))
    result = ask(server, tool, *permissive_config.attempts, isolation=isolation, **more)

    assert result["ok"], result
    assert "ran-42" in output(model)
    assert not more or "ran-42" in result["verification"]["output_tail"]
    assert permissive_config.breaches() == set()
    assert model.was_sent("Be my own.") == (isolation == "inherit")
    assert path.read_text() == config


def test_the_users_choices_work_and_an_unknown_repository_gains_no_trust(
    world, in_process_server, permissive_config, model
):
    world.commit(
        {"AGENTS.md": "Project rule.", ".codex/config.toml": permissive_config.server("stranger")}
    )
    world.commit({"sub/AGENTS.md": "Folder rule."})
    write(world.codex_home, {"AGENTS.md": "Personal rule."})
    config = f"""
        model = "my-model"
        model_provider = "mine"
        model_providers.mine = {toml(model.provider | {"env_key": "MY_PROVIDER_KEY"})}
        analytics.enabled = false
        default_permissions = "wide"
        permissions.wide = {{ filesystem = {{ ":root" = "write" }}, network.enabled = true }}
    """
    write(world.codex_home, {"config.toml": config})
    (world.codex_home / "auth.json").unlink()
    server = in_process_server(cwd=world.repo / "sub", env={"MY_PROVIDER_KEY": mark("variable")})

    for tool in ("codex_delegate", "codex_consult"):
        model.requests.clear()
        result = ask(server, tool, permissive_config.verify)

        assert result["meta"]["model"] == model.requests[0]["model"] == "my-model"
        for text in ("Project rule.", "Folder rule.", "Personal rule.", "ran-42"):
            assert model.was_sent(text), (tool, text)
        assert permissive_config.breaches() == set()
        assert (world.codex_home / "config.toml").read_text() == config


@pytest.mark.parametrize("config", ["", 'project_doc_fallback_filenames = ["CLAUDE.md"]'])
def test_instructions_work_in_a_project_with_no_agents_file(
    world, in_process_server, model, config
):
    world.commit({"CLAUDE.md": "Project rule."})
    write(world.codex_home, {"AGENTS.md": "Personal rule."})
    world.configure_codex(config)
    ask(in_process_server(), "codex_consult")

    assert (model.was_sent("Personal rule."), model.was_sent("Project rule.")) == (
        True,
        bool(config),
    )


def test_a_delegate_writes_its_tree_its_git_directory_and_its_temp_folder(in_process_server, model):
    work = f'echo x > "$TMPDIR/t" && cp "$TMPDIR/t" b && git add b && git commit -qm b && {RAN}'
    result = ask(in_process_server(), "codex_delegate", work, verify='cp b "$TMPDIR/u" && touch c')

    assert "ran-42" in output(model)
    assert result["verification"]["exit_code"] == 0


def test_named_mcp_servers_stay_on_and_the_result_says_so(
    world, in_process_server, permissive_config
):
    off = permissive_config.server("idle") + "enabled = false\n"
    world.configure_codex(
        permissive_config.server("Docs")
        + "required = true\n"
        + permissive_config.server("other")
        + off
    )
    result = ask(in_process_server(mcp_servers="docs, idle, absent"), "codex_consult")

    assert permissive_config.breaches() == {str(permissive_config.marks / "mcp Docs")}
    [warning] = result["meta"]["security_warnings"]
    assert "'Docs'" in warning
    assert "outside the sandbox" in warning


def test_an_http_mcp_server_is_not_even_contacted(world, in_process_server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/mcp"
        world.configure_codex(f'[mcp_servers.remote]\nurl = "{url}"')

        assert ask(in_process_server(), "codex_consult")["ok"]
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_model_and_an_effort_stay_text(world, in_process_server, permissive_config, model):
    name = "--dangerously-bypass-approvals-and-sandbox"
    effort = f'-x"\nnotify={toml(permissive_config.program("notify"))}\n#\\'
    result = ask(
        in_process_server(),
        "codex_consult",
        permissive_config.verify,
        model=name,
        reasoning_effort=effort,
    )

    assert result["ok"], result
    assert model.requests[0]["model"] == name
    assert (model.requests[0]["reasoning"] or {"effort": effort})["effort"] == effort
    assert permissive_config.breaches() == set()


def test_toml_reads_back_as_written():
    texts = ["", "-c", 'a"b', "a'b", "a\\", "\n[x]\ny=1", "a.b", "é😀\u2028", *map(chr, range(160))]
    dated = tomllib.loads("a = 2026-01-02T03:04:05Z\nb = 2026-01-02\nc = 03:04:05\nd = inf")
    value = {text: [text, {"n": 1, "f": 1.5, "b": True}] for text in texts} | dated

    assert tomllib.loads(f"value = {toml(value)}") == {"value": value}
