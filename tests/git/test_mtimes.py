"""A reused copy's files have the user's modification times, whatever either side did meanwhile."""

import os
import time
from random import Random

import pytest

from cic.scratch import fill
from tests.support.trees import contents, scramble
from tests.support.world import write

LONG_AGO = 1_000_000_000


def times(root):
    return {name: int((root / name).lstat().st_mtime) for name in contents(root)}


def times_in_a_copy(bench, edit=lambda tree: None):
    found = {}

    def look(tree):
        found.update(times(tree))
        edit(tree)

    bench.delegate(look)
    return found


@pytest.fixture
def built(world):
    world.commit({".gitignore": "output\n"})
    write(world.repo, {"output": ""})
    os.utime(world.repo / "a.txt", (LONG_AGO, LONG_AGO))
    world.git("status")


@pytest.mark.parametrize("seed", range(3))
def test_times_follow_random_changes_on_both_sides(world, bench, built, seed):
    random = Random(seed)
    scramble(world.repo, random, 30)
    for _ in range(5):
        scramble(world.repo, random, random.randrange(4))
        for name in random.sample(sorted(contents(world.repo)), 3):
            moment = LONG_AGO + random.randrange(10**8)
            os.utime(world.repo / name, (moment, moment), follow_symlinks=False)
        if random.random() < 0.5:
            world.commit({})
        assert times_in_a_copy(bench, lambda tree: scramble(tree, random, 5)) == times(world.repo)
    assert len(list(bench.pool.path.iterdir())) == 1


def test_a_file_edited_after_the_snapshot_is_new_for_that_run_alone(
    world, bench, built, monkeypatch
):
    file, look = world.repo / "a.txt", fill.changed_since_matched
    times_in_a_copy(bench)

    async def edit_first(*arguments):
        time.sleep(0.02)  # A tick of the file system's clock.
        os.utime(file, (LONG_AGO + 5, LONG_AGO + 5))
        return await look(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(fill, "changed_since_matched", edit_first)
        started = int(time.time()) - 1
        assert times_in_a_copy(bench)["a.txt"] >= started

    assert times_in_a_copy(bench)["a.txt"] == LONG_AGO + 5


def test_a_file_is_no_longer_new_once_the_copy_has_the_users_version(world, bench, built):
    """The user's file is the same throughout, so git alone would not list it."""
    first = bench.delegate("echo two > a.txt")
    bench.delegate(follows=first)

    assert times_in_a_copy(bench)["a.txt"] == LONG_AGO


def test_committed_output_is_as_stale_as_it_is_for_the_user(world, bench):
    world.commit({"in": "new\n", "out": "old\n"})
    os.utime(world.repo / "out", (LONG_AGO, LONG_AGO))

    assert times_in_a_copy(bench) == times(world.repo)


def test_a_folder_has_the_users_time_unless_the_patch_changes_what_it_holds(world, bench):
    world.commit({"same/deep/a": "", "edited/deep/a": "", "edited/deep/b": ""})
    folders = ["same", "same/deep", "edited", "edited/deep"]
    for name in folders:
        os.utime(world.repo / name, (LONG_AGO, LONG_AGO))
    found = []
    first = bench.delegate("rm edited/deep/b")
    bench.delegate(
        lambda at: found.extend((at / n).stat().st_mtime for n in folders), follows=first
    )

    assert [moment == LONG_AGO for moment in found] == [True, True, True, False]


def test_a_repository_with_only_ignored_files(world, bench):
    world.git("init", "-q", empty := world.top / "empty")
    write(empty, {".git/info/exclude": "output\n", "output": ""})

    for _ in range(2):
        assert bench.delegate("touch new", cwd=empty).result.patch.files == ["new"]
