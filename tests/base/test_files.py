import os
import resource

import pytest

from cic.base.files import FileLock, remove, write_atomically


def test_a_failed_write_leaves_the_old_content_and_no_litter(tmp_path):
    path, limits = tmp_path / "file", resource.getrlimit(resource.RLIMIT_FSIZE)
    write_atomically(path, b"old", durable=True)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            write_atomically(path, bytes(2000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert (os.listdir(tmp_path), path.read_bytes()) == (["file"], b"old")
    assert path.stat().st_mode & 0o777 == 0o600


def test_remove_takes_locked_folders_and_follows_no_link(tmp_path):
    (tmp_path / "doomed/inner").mkdir(parents=True)
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/file").touch()
    for link in ("doomed/inner/link", "link"):
        (tmp_path / link).symlink_to(tmp_path / "kept")
    (tmp_path / "doomed/inner").chmod(0)

    for name in ("doomed", "link", "absent"):
        remove(tmp_path / name)

    assert (os.listdir(tmp_path), os.listdir(tmp_path / "kept")) == (["kept"], ["file"])


def test_a_lock_has_one_holder(tmp_path):
    path = tmp_path / "lock"
    assert not FileLock.is_held(path)

    with FileLock.attempt(path):
        assert (FileLock.attempt(path), FileLock.is_held(path)) == (None, True)

    assert not FileLock.is_held(path)
    with FileLock.attempt(path) as again:
        assert again


def test_remove_takes_a_folder_deeper_than_the_stack_and_the_longest_path(tmp_path):
    (tmp_path / "deep").mkdir()
    here = os.open(tmp_path / "deep", os.O_RDONLY)
    for _ in range(3000):
        for name in ("sibling", "next"):
            os.mkdir(name, dir_fd=here)
        os.symlink("/", "link", dir_fd=here)
        here, above = os.open("next", os.O_RDONLY, dir_fd=here), here
        os.fchmod(above, 0o500)
        os.close(above)
    os.close(here)

    remove(tmp_path / "deep")

    assert os.listdir(tmp_path) == []
