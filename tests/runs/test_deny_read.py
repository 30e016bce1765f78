from cic.codex.scripted_model import script
from tests.support.world import write


def test_denied_files_reach_neither_a_review_nor_a_delegate(in_process_server, world, model):
    world.commit({"private/plan.txt": "old\n", "private2/open.txt": "old\n"})
    hidden = {
        "private/plan.txt": "hidden-1\n",
        "private/new.txt": "hidden-2\n",
        "d/x.csv": "hidden-3\n",
    }
    write(world.repo, hidden | {"private2/open.txt": "in-plain-sight\n"})
    server = in_process_server(deny_read="private/, **/*.csv")

    review = server.call("codex_review_changes")
    delegate = server.call(
        "codex_delegate", task=script({"sh": "cat */* > all; git show; cat all"})
    )

    expected = [{"path": path, "reason": "denied"} for path in sorted(hidden)]
    assert review["coverage"]["omitted"] == delegate["left_out"] == expected
    assert review["verdict"] == "unknown"
    assert (delegate["patch"]["files"], delegate["patch"]["applies_cleanly"]) == (["all"], True)
    assert model.was_sent("in-plain-sight")
    assert not model.was_sent("hidden-")
