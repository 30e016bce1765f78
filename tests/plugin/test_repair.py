from tests.support.rounds import TASK, play


def test_claude_gets_a_repaired_passing_patch_from_one_call(world, claude, plugin_dir, monkeypatch):
    play(monkeypatch, [["echo wrong > a.txt"], ["echo right > a.txt"]])
    claude.start("-p", "/codex:delegate Make it right", *plugin_dir)
    assert "`max_repairs` 2" in claude.next_turn().text
    claude.await_server()

    result = claude.call("codex_delegate", task=TASK, verify="grep -x right a.txt", max_repairs=2)

    assert result["headline"] == "verify passed after 1 repair; 1 file, +1 -1; not applied"
    world.run("sh", "-c", result["patch"]["apply_command"])
    assert (world.repo / "a.txt").read_text() == "right\n"
