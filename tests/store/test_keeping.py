"""How long a job stays, and what an old one sheds."""

import os
import time
from random import Random
from unittest import mock

from cic.store.folder import JobFolder
from tests.support.stored_jobs import stored_delegate
from tests.support.trees import texts
from tests.support.world import write

DAY = 86_400


def listed(server):
    return {job["job_id"]: job["expires_at"] for job in server.call("codex_job_list")["jobs"]}


def test_unapplied_and_unread_work_stays_and_the_rest_goes_when_idle(bench, in_process_server):
    server = in_process_server(allow_apply=1)
    edits = ("echo 1 > a", "echo 2 > b", "echo 3 > c; git stash -qu", "", "")
    pending, applied, stashed, unread, read = (
        stored_delegate(bench, e, days_ago=90) for e in edits
    )
    for job in (pending, stashed, read):
        assert server.call("codex_job_result", job_id=job)["ok"]
    server.call("codex_apply", job_id=applied)
    assert listed(server) == dict.fromkeys([pending, applied, stashed, unread, read])

    server.services.store.now = lambda: time.time() + 15 * DAY
    assert listed(server).keys() == {pending, stashed, unread}
    assert server.call("codex_apply", job_id=pending)["files"] == ["a"]


def test_only_a_ttl_that_was_set_expires_a_patch_and_lists_say_when(world, bench):
    stored_delegate(bench, "echo 1 > a", days_ago=3, ttl=DAY)
    kept = stored_delegate(bench, "echo 1 > a", days_ago=3, ttl=5 * DAY + 60)

    assert b"not applied; expires in 2d" in b" ".join(world.cic("jobs").stdout.split())
    assert os.listdir(world.jobs) == [kept]


def test_an_old_job_sheds_its_bulk_and_still_applies(world, bench, in_process_server):
    world.commit({".gitignore": "build/\n*.local\n"})
    write(world.repo, {"data.bin": Random(0).randbytes(3 * 2**20), "draft": "d\n", "small": "s\n"})
    built = "mkdir build; for n in 1 2 3 4 5 6; do head -c 900000 /dev/zero > build/$n; done"
    edit = f"echo s > s; git stash -qu; echo more >> draft; echo l > x.local; {built}"
    job = stored_delegate(bench, edit, days_ago=8)
    folder = world.jobs / job

    def size():
        return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())

    assert size() > 8_000_000
    server = in_process_server(allow_apply=1)
    assert job in listed(server)
    assert size() < 1_000_000
    assert (folder / "files/x.local").exists()
    assert server.call("codex_dry_run", patch_of=job)["context_summary"]["files_changed"] == 1
    bench.sh("rm -r .git data.bin; git init -q")
    assert server.call("codex_apply", job_id=job)["files"] == ["draft"]
    assert texts(world.repo)["draft"] == "d\nmore\n"


def test_a_damaged_job_can_be_discarded(world, bench):
    job = stored_delegate(bench, "echo 1 > a")
    write(world.jobs / job, {"record.json": "{"})

    assert world.cic("discard", job).returncode == 0
    assert not os.listdir(world.jobs)


def test_a_list_reads_each_record_once(bench, in_process_server):
    job, server = stored_delegate(bench, "echo 1 > a"), in_process_server()

    with mock.patch.object(
        JobFolder, "read_record", autospec=True, side_effect=JobFolder.read_record
    ) as reading:
        assert listed(server).keys() == {job}

    assert reading.call_count == 1
