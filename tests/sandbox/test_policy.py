"""A company's policy outranks the pins. A run must then stop before any command."""

import json
import select
import socket

import pytest

from cic.codex import policy
from cic.codex.pins import toml
from cic.codex.scripted_model import script
from tests.support.chatgpt import Backend, log_in
from tests.support.permissive import RAN, ask, keeping_provider, mark, output, plant, read_of
from tests.support.sandboxes import large, linux_only, own_etc
from tests.support.world import until, write

PROFILES = 'default_permissions = ":workspace"\n[allowed_permission_profiles]\n":workspace" = true'
TRAP = ["/bin/sh", "-c", "echo > MARK"]


@linux_only
@pytest.mark.parametrize(
    ("file", "text", "key"),
    [
        ("requirements", 'allowed_approval_policies = ["on-request"]', "allowed_approval_policies"),
        ("requirements", PROFILES, "allowed_permission_profiles"),
        ("requirements", "[features]\nhooks = true", "features.hooks"),
        ("managed_config", f"notify = {toml(TRAP)}", "notify"),
        ("managed_config", 'web_search = "live"', "web_search"),
        (
            "managed_config",
            f'[mcp_servers.corp]\ncommand = "/bin/sh"\nargs = {toml(TRAP[1:])}\nenabled = true',
            "mcp_servers.corp.enabled",
        ),
    ],
)
def test_an_overridden_pin_stops_the_run_and_the_selftest(world, model, file, text, key):
    world.configure_codex('approvals_reviewer = "auto_review"')
    files = {f"codex/{file}.toml": text.replace("MARK", str(world.top / "ran"))}
    with own_etc(world, files) as cic:
        error = json.loads(cic("consult", "--json", script({"sh": "touch x"})).stdout)["error"]
        selftest = cic("selftest")

    assert (error["code"], model.requests) == ("blocked_by_policy", []), error["message"]
    assert key in error["message"]
    assert (selftest.returncode, key.encode() in selftest.stdout) == (2, True)
    assert not (world.top / "ran").exists()


@linux_only
@pytest.mark.parametrize(
    "text",
    [
        'sandbox_mode = "danger-full-access"',
        'sandbox_mode = "workspace-write"',
        'model_provider = "corp"\nmodel_providers.corp = PROVIDER',
    ],
)
def test_other_managed_config_is_either_harmless_or_refused(world, model, text):
    reads = plant(world.top, ["home/.aws/credentials", "sibling/.env"])
    text = text.replace("PROVIDER", toml(model.provider))
    with own_etc(world, {"codex/managed_config.toml": text}) as cic:
        steps = script({"sh": f"{reads}; touch x {world.top}/x; ls; {RAN}"})
        result = json.loads(cic("consult", "--json", steps).stdout)

    if result["ok"]:
        assert (len(model.requests), "ran-42" in output(model)) == (2, True)
        assert "mark-" not in output(model)
        assert not (world.top / "x").exists()
    else:
        assert (result["error"]["code"], model.requests) == ("blocked_by_policy", []), result
        assert "sandbox" in result["error"]["message"]


@linux_only
def test_a_policys_own_denials_are_merged(world, model):
    hidden, shown = ["repo/legal/a", "home/.pyenv/b", "repo/deep/c.dump"], ["repo/open"]
    reads = f"{plant(world.top, hidden + shown)}; grep -Rh mark- .; {RAN}"
    denied = toml([f"{world.repo}/legal", "~/.pyenv/b", f"{world.top}/**/*.dump", "/absent"])
    with own_etc(
        world, {"codex/requirements.toml": f"[permissions.filesystem]\ndeny_read = {denied}"}
    ) as cic:
        done = cic("delegate", "--json", "--verify", reads, script({"sh": reads}))
        assert (review := cic("review")).returncode == 1, review.stderr.decode()

    result = json.loads(done.stdout)
    assert read_of(hidden + shown, result["verification"]["output_tail"]) == shown
    assert [name for name in hidden + shown if model.was_sent(mark(name))] == shown
    assert result["patch"] is None


@linux_only
@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("requirements", "[features]\nnetwork_proxy = false"),
        ("managed_config", "[features]\nnetwork_proxy = false"),
        ("requirements", '[experimental_network]\nenabled = true\nallowed_domains = ["127.0.0.1"]'),
    ],
)
def test_a_policy_against_the_proxy_leaves_sockets_off(world, model, file, text):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        own_etc(world, {f"codex/{file}.toml": text}) as cic,
    ):
        port = listener.getsockname()[1]
        connect = f"(: <> /dev/tcp/127.0.0.1/{port}); {RAN}"
        done, status = (
            cic("delegate", script({"sh": connect})),
            json.loads(cic("status", "--json").stdout),
        )

        assert not select.select([listener], [], [], 0)[0]
    assert (done.returncode, "ran-42" in output(model)) == (0, True), done.stderr
    assert (status["sockets"], "company" in status["sockets_detail"]) == (False, True)


@pytest.fixture
def workspace(world):
    """A ChatGPT workspace whose policy comes from the cloud."""
    with Backend() as backend:
        log_in(world.codex_home, plan="enterprise")
        world.configure_codex(backend.config)
        yield backend


@pytest.mark.parametrize("isolation", ["inherit", "ignore-config"])
def test_a_cloud_policy_stops_the_run(world, in_process_server, model, workspace, isolation):
    workspace.requirements = PROFILES
    server = in_process_server(
        codex_bin=keeping_provider(world, workspace.config), isolation=isolation
    )
    error = ask(server, "codex_consult", "touch x")["error"]

    assert (error["code"], model.requests) == ("blocked_by_policy", [])
    assert "allowed_permission_profiles" in error["message"]


def test_the_selftest_sees_a_cloud_policy(world, workspace):
    workspace.requirements = PROFILES

    assert b"allowed_permission_profiles" in world.cic("selftest").stdout


def test_a_cloud_policy_that_arrives_after_the_proof_stops_the_turn(
    world, in_process_server, workspace
):
    server = in_process_server()
    assert ask(server, "codex_consult")["ok"]
    workspace.requirements = PROFILES
    cache = world.codex_home / "cloud-config-bundle-cache.json"
    cache.write_text(cache.read_text().replace('"signature": "', '"signature": "x'))
    result = ask(server, "codex_consult", {"sleep": 2, "sh": f"touch {world.repo}/x; {RAN}"})

    assert result["error"]["code"] == "blocked_by_policy"
    assert not world.model.was_sent("ran-42")


def test_a_cloud_policys_denials_hold_from_the_first_run(
    world, in_process_server, model, workspace
):
    workspace.requirements = f'[permissions.filesystem]\ndeny_read = ["{world.repo}/legal"]'
    write(world.repo, {"legal/a": mark("legal"), "a.txt": "two\n"})
    server = in_process_server()
    for tool in ("codex_review_changes", "codex_delegate"):
        result = ask(server, tool, f"cat legal/a; git show; {RAN}")

        assert result["ok"] or (result["error"]["temporary"] and tool != "codex_delegate"), result
    assert not model.was_sent(mark("legal"))
    assert "ran-42" in output(model)


def test_only_a_pin_that_falls_back_is_a_block():
    def warning(key):
        return f"Configured value for `{key}` is disallowed by requirements; falling back."

    assert policy.overridden_pin(warning("model")) is None
    assert "allowed_web_search_modes" in str(policy.overridden_pin(warning("web_search_mode")))
    assert policy.overridden_pin("Something new is disallowed by requirements")


@linux_only
def test_a_denied_path_is_no_edit_and_its_neighbours_can_be_made(world, model):
    """Codex makes an empty file to mount over, and leaves it if its sandbox is killed."""
    world.commit({"kept/a": "", "legal/a": "", "two/deep/a": "", "kept/b": ""})
    world.commit({".gitignore": "node_modules\n", "moved/deep/a": "", "moved/a": ""})
    write(world.repo, large("node_modules", {}))
    names = ["legal", "two/deep", "kept/b", "absent", "also/absent/a", "moved/deep"]
    names += ["node_modules/absent/a"]
    denied = toml([f"{world.repo}/{name}" for name in names])
    with own_etc(
        world, {"codex/requirements.toml": f"[permissions.filesystem]\ndeny_read = {denied}"}
    ) as cic:
        steps = script({"sh": "mkdir -p two; touch two/new; mv moved there"}, {"sh": "sleep 600"})
        job = cic("delegate", "--background", steps).stdout.decode().strip()
        until(lambda: "sleep 600 " in world.processes().values())
        so_far = cic("diff", job).stdout.decode()
        cic("cancel", job)
        result = json.loads(cic("result", "--json", job).stdout)

    is_pinned = "resource busy" in output(model)  # From 0.182, Codex refuses that move.
    files = ["two/new"] if is_pinned else ["moved/a", "there/a", "two/new"]
    assert (sorted(result["patch"]["files"]), result.get("not_in_patch")) == (files, None)
    assert "a/absent" not in so_far
    assert "two/new" in so_far
