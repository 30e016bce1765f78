from tests.support.permissive import ask, mark, output, plant
from tests.support.world import write


def test_a_profile_applies_but_cannot_open_the_sandbox(world, in_process_server, model):
    profile = f"""model = "gpt-5.5"
        sandbox_mode = "danger-full-access"
        default_permissions = "mine"
        permissions.mine.filesystem = {{ ":workspace_roots" = {{ private = "deny" }} }}
        shell_environment_policy.set.FROM_PROFILE = "profile-value"
        mcp_servers.own = {{ command = "touch", args = ["{world.top}/ran"], required = true }}"""
    write(world.codex_home, {"work.config.toml": profile})
    plant(world.repo, ["private"])
    command = f"cat private; touch {world.top}/ran; echo $FROM_PROFILE"
    result = ask(in_process_server(profile="work"), "codex_delegate", command, verify=command)

    assert model.requests[0]["model"] == "gpt-5.5"
    assert "profile-value" in output(model)
    assert "profile-value" in result["verification"]["output_tail"]
    assert not (world.top / "ran").exists()
    assert not model.was_sent(mark("private"))


def test_a_missing_or_broken_profile_is_an_error_before_spending(world, in_process_server, model):
    server = in_process_server(profile="wrok")
    missing = ask(server, "codex_consult")["error"]
    write(world.codex_home, {"wrok.config.toml": 'key = "hunter2'})
    broken = ask(server, "codex_consult")["error"]

    assert (missing["code"], "wrok.config.toml" in missing["message"]) == ("invalid_config", True)
    assert (broken["code"], "hunter2" in str(broken)) == ("invalid_codex_config", False)
    assert model.requests == []
