"""The wrapper answers Codex's search for skills that are not there, and passes on all else."""

import json

import pytest

from cic.sandbox import bwrap
from tests.support.permissive import ask
from tests.support.sandboxes import mounted_only
from tests.support.world import CODEX, write

pytestmark = mounted_only
HELPER = "--codex-run-as-fs-helper"
SKILL = "---\nname: own-skill\ndescription: Use own-skill.\n---\nThe body.\n"


@pytest.fixture
def helpers(world, monkeypatch):
    """Counts the sandboxes that are really started for Codex's file helper."""
    log = world.top / "sandboxes"
    monkeypatch.setattr(bwrap, "_SCRIPT", f'echo "${{!#}}" >> {log}\n{bwrap._SCRIPT}')
    return lambda: log.read_text().count(HELPER)


def test_no_sandbox_is_started_to_find_no_skills(world, in_process_server, helpers):
    (cwd := world.repo / "a b/é%41").mkdir(parents=True)

    assert ask(in_process_server(cwd=cwd), "codex_consult")["ok"]
    assert helpers() == 0


def test_a_skill_in_an_oddly_named_folder_is_found_as_by_codex_alone(
    world, in_process_server, model
):
    write(cwd := world.repo / "a b/é%41\\n", {".agents/skills/own/SKILL.md": SKILL})
    world.run(CODEX, "exec", "--disable=plugins", "Hello.", cwd=cwd)
    is_listed = model.was_sent("own-skill")  # Some builds list no skills.
    model.requests.clear()

    assert ask(in_process_server(cwd=cwd), "codex_consult")["ok"]
    assert model.was_sent("own-skill") == is_listed


def test_a_large_edit_reaches_the_helper_whole(world, in_process_server, helpers):
    lines = [f'{number} "é" 100% \\n' for number in range(3000)]
    added = "".join(f"+{line}\n" for line in lines)
    patch = f"*** Begin Patch\n*** Add File: é\n{added}*** Update File: a.txt\n@@\n-one\n+two\n"
    result = ask(in_process_server(), "codex_delegate", {"patch": f"{patch}*** End Patch"})
    world.cic("apply", result["meta"]["job_id"])

    assert (world.repo / "é").read_text().splitlines() == lines
    assert ((world.repo / "a.txt").read_text(), helpers() > 0) == ("two\n", True)


def test_a_link_does_not_tell_whether_a_hidden_file_exists(world):
    write(world.home, {"present": ""})
    for name in ("present", "absent"):
        (world.top / f"{name}-plugin").mkdir()
        (world.top / f"{name}-plugin/plugin.json").symlink_to(world.home / name)

    def reply(name):
        url = (world.top / f"{name}-plugin/plugin.json").as_uri()
        request = {"operation": "fs/getMetadata", "params": {"path": url, "sandbox": None}}
        line = json.dumps(request, separators=(",", ":")).encode()
        wrapper = ("bash", "-c", f"{bwrap._ANSWER_PROBES}cat", "bwrap", HELPER)
        answer = world.run(*wrapper, stdin=line).stdout
        return "passed on" if answer == line else json.loads(answer)

    assert (reply("present"), reply("absent")) == ("passed on", "passed on")
    assert reply("none")["payload"]["message"] == "No such file or directory (os error 2)"
