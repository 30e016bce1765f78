"""Files that are too large for a patch, or for the disk, never cost the patch."""

import os

import pytest

from cic.codex.scripted_model import script
from cic.scratch import capture
from tests.support.faults import Disk, linux_only


def test_a_huge_new_file_is_named_and_saved_without_a_copy(bench):
    def edit(tree):
        (tree / "a.txt").write_text("two\n")
        with (tree / "run.txt").open("wb") as log:
            log.truncate(1100 * 2**20)

    run = bench.delegate(edit)

    assert (run.result.patch.files, run.uncarried) == (["a.txt"], {"run.txt": "too_large"})
    saved = os.stat(run.result.not_in_patch[0].saved_at)
    assert (saved.st_size, saved.st_blocks) == (1100 * 2**20, 0)


def test_new_files_fit_smallest_first_and_a_moved_one_always(world, bench, monkeypatch):
    world.commit({"moved": "m" * 5_000_000, "grown": "g\n"})
    monkeypatch.setattr(capture, "_MOST_NEW_BYTES", 4_000_000)
    monkeypatch.setattr(capture, "_MOST_TRACKED_BYTES", 4_000_000)
    grow = "for n in 2 3; do head -c ${n}000000 /dev/zero > $n; done; cat 2 3 >> grown"
    run = bench.delegate(f"mv moved there; {grow}")

    assert run.result.patch.files == ["2", "moved", "there"]
    assert run.uncarried == {"3": "too_large", "grown": "too_large"}


@linux_only
@pytest.mark.parametrize(
    ("writing", "entry"),
    [
        ("head -c 5000000 /dev/zero", ("ignored", False)),
        ("cat /dev/zero", ("filled_the_disk", False)),
    ],
)
def test_an_ignored_file_that_fills_the_store_is_named(world, writing, entry):
    world.commit({".gitignore": "*.log\n"})
    disk = Disk(world)
    try:
        if not disk.is_mounted:
            pytest.skip("cannot mount a small disk")
        task = script({"sh": f"seq 60000 >> a.txt; {writing} > x.log"})
        result = disk.serve().call("codex_delegate", task=task)
    finally:
        disk.close()

    assert result["patch"]["files"] == ["a.txt"]
    [named] = result["not_in_patch"]
    assert (named["path"], named["reason"], bool(named["saved_at"])) == ("x.log", *entry)
