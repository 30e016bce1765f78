import pytest

from cic.contract.errors import Failure
from cic.sandbox import secret_search as secrets
from tests.support.world import write


async def test_a_file_that_git_keeps_encrypted_is_secret_though_tracked(world, monkeypatch):
    monkeypatch.setattr("os.environ", world.env)
    world.commit({".gitattributes": "vault.txt filter=git-crypt", "vault.txt": "", "a.key": ""})
    world.git("config", "filter.git-crypt.clean", "cat")
    found = await secrets.find_secrets(world.repo, world.state, 60)

    assert [path for path in found if path.is_file()] == [world.repo / "vault.txt"]
    assert world.repo / ".git/git-crypt" in found


async def test_a_workspace_too_big_to_check_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(secrets, "MAX_ENTRIES", 1)
    write(tmp_path, {"a": "", "b": ""})

    with pytest.raises(Failure, match="files to check"):
        await secrets.find_secrets(tmp_path, tmp_path / "store", 60)
