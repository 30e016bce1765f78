import json
import re
import typing

import pytest
from pydantic import BaseModel

from cic import __version__
from cic.contract.errors import ErrorResult
from cic.tools.table import TOOLS
from tests.support.claude import PREFIX, PROJECT

COMMANDS = {path.stem: path.read_text() for path in PROJECT.glob("plugin/commands/*.md")}
SKILLS = {path.parent.name: path.read_text() for path in PROJECT.glob("plugin/skills/*/SKILL.md")}


def field_paths(kind):
    """Every name, and every dotted path to one, in a model or a type that holds models."""
    if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        return {path for part in typing.get_args(kind) for path in field_paths(part)}
    paths = set()
    for name, field in kind.model_fields.items():
        inner = field_paths(field.annotation)
        paths |= {name, *inner, *(f"{name}.{path}" for path in inner)}
    return paths


def test_the_manifests_pass_strict_validation_and_carry_the_version(claude):
    manifest = PROJECT / ".claude-plugin/plugin.json"
    claude.manage("validate", "--strict", PROJECT)
    report = claude.manage("validate", "--strict", manifest)

    assert set(re.findall(r"codex:([\w-]+)", report)) == {
        *("status", "consult", "review", "delegate", "delegate-async", "dry-run", "jobs", "cancel"),
        *("steer", "collaborating-with-codex", "deliberating-with-codex"),
    }
    # The host updates a plugin only when this changes.
    assert json.loads(manifest.read_text())["version"] == __version__


@pytest.mark.parametrize("name", sorted(COMMANDS | SKILLS))
def test_every_tool_argument_and_field_that_is_named_exists(name):
    text = (COMMANDS | SKILLS)[name]
    named = set(re.findall(r"`([a-z_.]+)`", text)) - {"uv"}
    tools = named & set(TOOLS)
    models = [kind for tool in tools for kind in (TOOLS[tool].request, TOOLS[tool].result)]
    known = set().union(*map(field_paths, [*models, ErrorResult]))
    if name in ("delegate-async", "cancel"):
        delegate = TOOLS["codex_delegate"]
        known |= field_paths(delegate.request | delegate.result)

    assert named - tools - known == set()
    if name in COMMANDS:
        # A command approves the tools that it uses, but never one that changes the user's files.
        assert set(re.findall(rf"{PREFIX}(\w+)", text)) == tools - {"codex_apply"}


def test_a_command_expands_approves_its_tools_and_shows_errors_whole(world, claude, plugin_dir):
    odd = world.top / "a b #1 ?x 100%25 é"
    world.repo.rename(odd)
    claude.start("-p", "/codex:review against nowhere", *plugin_dir, cwd=odd)
    assert "What to review: against nowhere" in claude.next_turn().text
    claude.await_server()

    turn = claude.use("codex_review_changes", base="nowhere")

    assert turn.result["is_error"]
    assert turn.envelope["error"]["code"] == "invalid_base"
    assert turn.envelope["error"]["repair"]["next_step"] == "correct_arguments"
    assert turn.envelope["meta"]["cwd"] == str(odd)
    assert "permission" in claude.use("codex_delegate", task="Anything.").text
