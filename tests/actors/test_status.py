import json
import stat
import sys

import pytest
from codex_cli_bin import bundled_codex_path

from cic.codex import build, pins
from cic.contract.errors import Failure
from tests.support.permissive import ask
from tests.support.world import CODEX, write

# Leaves the proof to `codex sandbox`, as a model does that offers no shell.
NO_TOOLS = "*--ephemeral*) exit;;"


def codex_that(world, cases, name="odd-codex"):
    """The real codex, but for these arms of an sh `case` over its arguments."""
    write(world.top, {name: f'#!/bin/sh\ncase "$*" in {cases} esac\nexec "{CODEX}" "$@"\n'})
    (world.top / name).chmod(0o755)
    return world.top / name


def test_status_follows_the_login(world, in_process_server):
    server = in_process_server()
    status = server.call("codex_status")
    assert (status["ready"], status["sandbox_ok"], status["codex_authenticated"]) == (True,) * 3
    assert status["codex_version"] in status["tested_versions"]

    (world.codex_home / "auth.json").unlink()
    status = server.call("codex_status")
    assert (status["ready"], status["codex_authenticated"]) == (True, None)

    write(world.codex_home, {"config.toml": "analytics.enabled = false"})
    status = server.call("codex_status")
    assert (status["ready"], status["codex_authenticated"]) == (False, False)
    assert "codex login" in status["readiness_detail"]


def test_models_come_from_the_cache_else_the_binary(world, in_process_server):
    server = in_process_server()
    bundled = server.call("codex_models")
    assert (bundled["source"], bool(bundled["models"])) == ("static", True)

    write(world.codex_home, {"models_cache.json": json.dumps({"models": [{"slug": "mine"}]})})
    assert [model["slug"] for model in server.call("codex_models")["models"]] == ["mine"]


@pytest.mark.parametrize(("text", "mode"), [("", 0o644), ("junk", 0o755), ("#!/bin/sh", 0o755)])
def test_a_file_that_is_no_working_codex(world, in_process_server, text, mode):
    write(world.top, {"codex": text})
    (world.top / "codex").chmod(mode)
    server = in_process_server(codex_bin=world.top / "codex")

    assert ask(server, "codex_consult")["error"]["code"] == "codex_not_found"
    assert server.call("codex_status")["codex_found"] is False
    assert server.call("codex_models")["source"] == "none"


def test_codex_is_found_by_setting_then_path_then_wheel(world, monkeypatch):
    on_path, named = codex_that(world, "", "bin/codex"), codex_that(world, "")
    monkeypatch.setenv("PATH", str(on_path.parent))
    assert (build.find_codex(str(named)), build.find_codex(None)) == (str(named), str(on_path))

    on_path.unlink()
    assert build.find_codex(None) == str(bundled_codex_path())
    monkeypatch.setitem(sys.modules, "codex_cli_bin", None)
    with pytest.raises(Failure, match="not on PATH"):
        build.find_codex(None)


@pytest.mark.parametrize(
    ("cases", "code"),
    [
        (f'*--help) "{CODEX}" "$@" | grep -v ignore-rules; exit;;', "cli_contract_changed"),
        (
            f'app-server*) "{CODEX}" "$@" | sed -u s/sessionFlags/x/g; exit;;',
            "cli_contract_changed",
        ),
        (f"{NO_TOOLS} sandbox*) echo 'bwrap: No permissions' >&2; exit 1;;", "sandbox_unavailable"),
        (
            f'{NO_TOOLS} sandbox*) while [ "$1" != -- ]; do shift; done; shift; exec "$@";;',
            "cli_contract_changed",
        ),
    ],
    ids=["flag missing", "config unknown", "cannot start", "writes get out"],
)
def test_a_codex_that_cannot_be_shut_is_refused_before_spending(
    world, in_process_server, model, cases, code
):
    server = in_process_server(codex_bin=codex_that(world, cases))
    error, status = ask(server, "codex_consult")["error"], server.call("codex_status")

    assert (error["code"], status["ready"], model.requests) == (code, False, [])
    assert error["repair"]["alternative"] in status["readiness_detail"]
    assert (status["sandbox_ok"] is False) == (code == "sandbox_unavailable")


def test_one_spoiled_proof_is_no_broken_sandbox(world, in_process_server):
    once = f"{NO_TOOLS} sandbox*) mkdir {world.top}/tried 2>/dev/null && exit 1;;"

    assert in_process_server(codex_bin=codex_that(world, once)).call("codex_status")["sandbox_ok"]


def test_a_codex_that_ignores_the_profile_is_refused(in_process_server, model, monkeypatch):
    wide = pins.profile_pins({":root": "read"}, {"enabled": False})
    monkeypatch.setattr(pins, "profile_pins", lambda *_: wide)

    assert "let a command read" in ask(in_process_server(), "codex_consult")["error"]["message"]
    assert model.requests == []


def test_an_untested_version_warns_and_works_in_a_private_store(world, in_process_server):
    server = in_process_server(
        codex_bin=codex_that(world, "--version) echo codex-cli 9.1.0; exit;;")
    )
    result, status = ask(server, "codex_consult"), server.call("codex_status")

    assert (result["ok"], status["ready"], status["version_supported"]) == (True, True, False)
    assert status["version_warning"] in result["meta"]["compat_warnings"]
    assert stat.S_IMODE((world.state / "cic").stat().st_mode) == 0o700
