import os

import pytest

from cic.contract.common import Meta
from cic.contract.errors import Failure
from cic.store.records import Record
from cic.store.store import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "state")


def publish(store, job_id):
    meta = Meta(cwd="/", isolation="inherit", timeout_seconds=10)
    fields = {"kind": "k", "title": "t", "project": "/", "background": True, "detail": "summary"}
    return store.publish(
        Record(job_id=job_id, meta=meta, started_at=1, ttl_seconds=60, **fields), {}
    )


def test_a_job_is_private_and_locked_from_the_moment_it_is_visible(store):
    store.root.mkdir(mode=0o755, parents=True)

    with publish(store, "a" * 32):
        [folder] = store.folders()
        assert (folder.read_record().state, folder.is_locked()) == ("running", True)
        assert not store.delete_if_free(folder)

    assert not [path for path in (store.root, *store.root.rglob("*")) if path.stat().st_mode & 0o77]
    assert store.delete_if_free(folder)
    with pytest.raises(Failure, match="No such job"):
        folder.read_record()


def test_a_job_is_found_by_a_unique_prefix(store):
    for job_id in ("abcd" + "0" * 28, "abcd" + "1" * 28):
        publish(store, job_id).release()

    assert store.find("abcd1").job_id == "abcd" + "1" * 28
    with pytest.raises(Failure, match="2 jobs start with"):
        store.find("abcd")
    for unknown in ("abce", "f" * 32, "../jobs"):
        with pytest.raises(Failure, match="No such job"):
            store.find(unknown)


def test_litter_goes_only_once_it_is_old_and_unlocked(store):
    (old, old_lock), (young, young_lock), (busy, busy_lock) = [store.draft() for _ in range(3)]
    old_lock.release()
    young_lock.release()
    dead_thread = store.root / "threads/dead"
    dead_thread.touch()
    with busy_lock, store.sole_use_of("live"):
        for path in (old.path, busy.path, dead_thread, store.root / "threads/live"):
            os.utime(path, (0, 0))

        store.clear_litter()

        assert set(old.path.parent.iterdir()) == {young.path, busy.path}
        assert os.listdir(dead_thread.parent) == ["live"]
