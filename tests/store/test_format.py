"""format-1.json is a store's jobs/ folder: text, {"hex": bytes}, or null for an empty folder.

If these tests fail, stored jobs no longer load. Raise FORMAT rather than change the sample.
"""

import json
from pathlib import Path

import pytest

from tests.support.world import write

SAMPLE = json.loads(Path(__file__).with_name("format-1.json").read_text())
WRITTEN_AT = 1_798_902_310


@pytest.fixture
def server(world, local):
    for name, content in SAMPLE.items():
        if content is None:
            (world.jobs / name).mkdir(parents=True)
        elif isinstance(content, dict):
            write(world.jobs, {name: bytes.fromhex(content["hex"])})
        else:
            write(world.jobs, {name: content.replace("/WORLD", str(world.top))})
    started = local(allow_apply=1)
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
