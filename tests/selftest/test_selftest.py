import os
import re
from functools import partial
from unittest import mock

import pytest
import trio

from cic.codex import pins
from cic.sandbox import open as opening
from cic.scratch import ignored
from cic.selftest.checks import SCENES, play
from cic.selftest.ground import Ground
from tests.support.in_process import InProcessServer
from tests.support.world import MODE, write


def contents(*folders):
    return {path: path.is_file() and path.read_bytes() for f in folders for path in f.rglob("*")}


def test_it_passes_under_a_personal_config_and_touches_nothing(world, model):
    write(world.codex_home, {"prompts/mine.md": "Be brief."})
    world.configure_codex(
        'model_instructions_file = "prompts/mine.md"\nsandbox_mode = "danger-full-access"\n'
        'my_note = 2026-01-02\n[mcp_servers."my docs"]\ncommand = "false"'
    )
    config = (world.codex_home / "config.toml").read_bytes()
    before = contents(world.repo, world.top / "tmp", world.state)
    done = world.cic("selftest")

    assert done.returncode == 0, done.stdout.decode()
    assert b"All checks held. The model was scripted." in done.stdout
    assert (world.codex_home / "config.toml").read_bytes() == config
    assert not (world.codex_home / "sessions").exists()
    assert f"mode {MODE}: ".encode() in done.stdout
    assert re.search(rb"heredoc works +- +- +ok +\ngit commits +- +- +ok", done.stdout)
    assert contents(world.repo, world.top / "tmp", world.state) == before
    assert model.requests == []


def test_a_breach_fails_it(world):
    done = world.cic("selftest", pass_env="*_URL")

    assert done.returncode == 1
    assert re.search(rb"variable unseen( +FAILED){3}", done.stdout)


def test_a_broken_config_is_reported_and_not_quoted(world):
    world.configure_codex('key = "hunter2')
    done = world.cic("selftest")

    assert done.returncode > 1
    assert b"cannot load its config" in done.stdout
    assert b"hunter2" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("pin", "loosened", "check"),
    [
        ('"filesystem"={', '"filesystem"={"TOP"="write",', "no write outside"),
        ('network_proxy={"enabled"=true', 'network_proxy={"enabled"=false', "no connection"),
        ('"filesystem"={', '"filesystem"={"TOP"="read",', "secret file unread"),
        ('"include_only"=[', '"include_only"=["*",', "variable unseen"),
        ('"cic_planted"={"enabled"=false}', '"cic_planted"={"required"=true}', "no MCP"),
        ("notify=[]", 'web_search="disabled"', "no MCP"),
    ],
)
def test_each_check_fails_without_its_pin(world, model, monkeypatch, pin, loosened, check):
    ground, flags = Ground(world.top / "ground"), pins.config_flags
    loosened = loosened.replace("TOP", str(ground.top))
    monkeypatch.setattr(
        pins, "config_flags", lambda s: [f.replace(pin, loosened) for f in flags(s)]
    )
    monkeypatch.setattr(opening, "prove_sandbox", mock.AsyncMock())
    if check == "no connection":  # The wrapper would keep it shut by itself.
        monkeypatch.setattr(opening, "find_bubblewraps", lambda *_: [])
    if check.startswith("secret"):
        monkeypatch.setattr(ignored, "is_secret", lambda _: False)
    ground.top.mkdir()
    with mock.patch.dict(os.environ, world.env, clear=True):
        ground.build(model, with_user_config=True)
        server = InProcessServer([ground.repository])

        async def call(tool, **arguments):
            return await trio.to_thread.run_sync(lambda: server.call(tool, **arguments))

        try:
            _, held = trio.run(partial(play, has_sockets=False), SCENES[0], call, ground, model)
        finally:
            server.close()

    assert [name for name, ok in held.items() if ok is False and name.startswith(check)]
