"""The review gate. Each review finds its script in the file that has changed."""

import json

from cic.codex.scripted_model import script
from tests.support.reviews import answering, finding
from tests.support.turns import LIMIT
from tests.support.world import write


def bug(title):
    return answering(finding(severity="high", title=title, file="x.py", line=1))


def turn_on(claude):
    options = {"pluginConfigs": {"codex@inline": {"options": {"review_gate": True}}}}
    write(claude.config, {"settings.json": json.dumps(options)})


def test_it_is_off_by_default(world, claude, plugin_dir, model):
    write(world.repo, {"x.py": bug("First")})
    claude.start("-p", "Work.", *plugin_dir)
    claude.end_turn()
    claude.finish()

    assert model.requests == []


def test_claude_is_sent_back_at_most_twice_even_if_it_commits(world, claude, plugin_dir, model):
    turn_on(claude)
    claude.start("-p", "Work.", *plugin_dir)
    claude.next_turn()
    world.commit({"x.py": bug("First")})
    claude.end_turn()
    assert "F1 (high) x.py:1 First" in claude.next_turn().text

    write(world.repo, {"x.py": bug("Second")})
    claude.end_turn()
    assert "F2 (high) x.py:1 Second" in claude.next_turn().text

    write(world.repo, {"x.py": bug("Third")})
    claude.end_turn()
    claude.finish()
    assert len(model.requests) == 2


def test_what_lets_claude_stop(world, model):
    def hook(name="Stop", cwd=world.repo, **settings):
        event = {"hook_event_name": name, "session_id": "s", "cwd": str(cwd)}
        done = world.cic("gate", stdin=json.dumps(event).encode(), **settings)
        assert done.returncode == 0
        reply = json.loads(done.stdout or "{}")
        assert "decision" not in reply
        return reply.get("systemMessage")

    world.git("checkout", "-qb", "upstream")
    world.commit({"theirs.py": bug("Not Claude's")})
    world.git("checkout", "-q", "main")
    hook("UserPromptSubmit")
    world.git("merge", "-q", "upstream")
    assert (hook(), hook(cwd=world.home), model.requests) == (None, None, [])

    write(world.repo, {"x.py": script(LIMIT)})
    assert "nothing was reviewed" in hook()
    assert "nothing was reviewed" in hook(codex_bin="/nowhere")
    write(world.repo, {"x.py": answering(finding(), verdict="concerns")})
    assert "worst medium" in hook()

    write(world.repo, {"x.py": bug("Known")})
    world.cic("review")
    spent = len(model.requests)
    assert (hook(), len(model.requests)) == (None, spent)
