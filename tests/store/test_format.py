"""format-1.json is a store's jobs/ folder: text, {"hex": bytes}, or null for an empty folder.

If these tests fail, stored jobs no longer load. Raise FORMAT rather than change the sample.
"""

import json
from pathlib import Path

import pytest

from cic.codex.scripted_model import script
from tests.support.world import write

SAMPLE = json.loads(Path(__file__).with_name("format-1.json").read_text())
WRITTEN_AT = 1_798_902_310


@pytest.fixture
def server(world, in_process_server):
    for name, content in SAMPLE.items():
        if content is None:
            (world.jobs / name).mkdir(parents=True)
        elif isinstance(content, dict):
            write(world.jobs, {name: bytes.fromhex(content["hex"])})
        else:
            write(world.jobs, {name: content.replace("/WORLD", str(world.top))})
    started = in_process_server(allow_apply=1)
    started.services.store.now = lambda: WRITTEN_AT
    return started


def test_stored_jobs_are_listed_read_and_applied(world, server):
    delegate, consult = server.call("codex_job_list")["jobs"]
    assert (consult["kind"], consult["status"]) == ("codex_consult", "done")
    assert server.call("codex_job_result", job_id=consult["job_id"])["summary"] == "It says one."

    result = server.call("codex_job_result", job_id=delegate["job_id"])

    assert result["patch"]["applies_cleanly"]
    assert Path(result["patch"]["path"]).read_text() == result["diff"]
    assert server.call("codex_apply", job_id=delegate["job_id"])["files"] == ["a.txt"]
    assert (world.repo / "a.txt").read_text() == "one\ntwo\n"


def test_stored_results_open_whole(server):
    for name, text in SAMPLE.items():
        if name.endswith("result.json"):
            top = str(server.roots[0].parent)
            stored = json.loads(text.replace("/WORLD", top))
            result = server.call("codex_job_result", job_id=name[:32], detail="full")
            assert is_part(stored, result)
            log = server.call("codex_job_log", job_id=name[:32])
            assert (log["steps"], log["files"]) == ([], stored.get("patch", {}).get("files", []))


def is_part(old, new):
    """Later releases may add fields."""
    if isinstance(old, dict):
        return all(is_part(value, new[name]) for name, value in old.items())
    return old == new


def test_a_stored_delegate_is_followed_up_with_its_edits_model_and_verify(world, server, model):
    job = world.jobs / "e91fe3e7aef8421c90aabc48a97ad294"
    # The sample's thread is not in this world's Codex history, so give it one that is.
    started = server.call("codex_consult", question="Hello?", model="gpt-5.5")["meta"]
    record, result = (
        json.loads((job / f"{name}.json").read_text()) for name in ("record", "result")
    )
    record["meta"] |= {"session_id": started["session_id"], "model": "gpt-5.5"}
    result["verification"] = {"command": "grep three a.txt", "exit_code": 1, "output_tail": ""}
    write(job, {"record.json": json.dumps(record), "result.json": json.dumps(result)})

    task = script({"sh": "echo three >> a.txt"})
    revised = server.call("codex_delegate", task=task, follow_up=job.name)

    assert " one\n+two\n+three\n" in revised["diff"]
    assert (revised["verification"]["exit_code"], model.requests[-1]["model"]) == (0, "gpt-5.5")


@pytest.mark.parametrize(("ttl", "count"), [(86_400, 2), (3600, 0)])
def test_the_old_default_ttl_expires_nothing_but_a_chosen_one_does(world, server, ttl, count):
    for path in world.jobs.glob("*/record.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"ttl_seconds": ttl}))
    server.services.store.now = lambda: WRITTEN_AT + 5 * 86_400

    assert [job["expires_at"] for job in server.call("codex_job_list")["jobs"]] == [None] * count


def test_an_apply_that_left_only_its_mark_is_undone(world, server):
    job = world.jobs / "e91fe3e7aef8421c90aabc48a97ad294"
    world.git("apply", str(job / "changes.patch"))
    write(job, {"applied": ""})

    assert server.call("codex_apply", job_id=job.name, undo=True)["state"] == "pending"
    assert (world.repo / "a.txt").read_text() == "one\n"
