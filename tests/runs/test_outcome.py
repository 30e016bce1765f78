"""What comes first in a result, an error and a list."""

import html
import json

from cic.codex.scripted_model import script
from cic.contract.errors import ErrorResult
from cic.contract.results import Delegate, Review
from tests.support.driver import MODERN
from tests.support.turns import LIMIT
from tests.support.world import until

JSX = "for n in $(seq 800); do echo '<a><b>{x && y}</b><i></i><u></u><p></p><q></q></a>'; done"
LARGE = f"rm big; git mv old new; {JSX} > c.jsx; {JSX} > d.jsx; echo last > z.txt"
LISTING = (
    "deleted  big  +0 -3000\nadded    c.jsx  +800 -0\nadded    d.jsx  +800 -0\n"
    "renamed  old -> new  +0 -0\nadded    z.txt  +1 -0\n"
)


def test_an_error_can_carry_every_field_of_a_result():
    assert {*Delegate.model_fields, *Review.model_fields} <= {*ErrorResult.model_fields}


def test_a_large_patch_starts_with_its_files_and_fits_once_escaped(world):
    world.commit({"big": "a deleted line\n" * 3000, "old": "the same\n"})
    server = world.serve(client={"era": MODERN, "tasks": True})
    started = server.call_raw("codex_delegate_async", {"task": script({"sh": LARGE})})

    def ended():
        task = server.request("tasks/get", {"taskId": started["result"]["taskId"]})["result"]
        return task if task["status"] != "working" else None

    task = until(ended, 60)
    text = task["result"]["content"][0]["text"]
    failed = server.call("codex_delegate", task=script({"sh": LARGE}, LIMIT))
    capped = world.cic("delegate", script({"sh": LARGE}), max_delegate_diff_bytes=5000)

    assert task["statusMessage"] == "not verified; 5 files, +1601 -3000; not applied"
    assert len(html.escape(text, quote=False)) < 45_000
    for diff in (json.loads(text)["diff"], failed["diff"], capped.stdout.decode()):
        assert diff.index(LISTING) < diff.index("diff --git") < diff.index("+<a>")
        assert "a deleted line" not in diff
    assert capped.stdout.decode().splitlines()[1] == "  deleted  big  +0 -3000"


def test_the_job_list_is_short_and_starts_with_what_needs_attention(world, in_process_server):
    server = in_process_server()
    running = server.call("codex_consult_async", question=script({"sleep": 600}))["job_id"]
    patch = server.call("codex_delegate_async", task=f"{'漢字' * 30} {script({'sh': 'touch b'})}")
    server.call("codex_job_status", job_id=patch["job_id"], wait_seconds=60)
    empty = [server.call("codex_review_changes")["meta"]["job_id"] for _ in range(19)]

    listed = server.call("codex_job_list")
    rows = world.cic("jobs", "--limit", "2").stdout.decode().splitlines()

    assert [job["job_id"] for job in listed["jobs"]] == [running, patch["job_id"], *empty[:0:-1]]
    assert (listed["total"], [job["unread"] for job in listed["jobs"][:3]]) == (21, [0, 1, 0])
    assert ("unread" in rows[2], len(rows[2].encode("gbk")) <= 81) == (True, True)
    assert rows[3:] == [
        "          not verified; 1 file, +0 -0; not applied",
        "and 19 more; --limit 21 lists them all",
    ]
