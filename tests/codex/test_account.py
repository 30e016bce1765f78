import json

import pytest

from cic.codex.account import current_account, login_state
from cic.codex.models import cached_models
from tests.support.chatgpt import log_in
from tests.support.world import CODEX


@pytest.fixture
def home(world, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(world.codex_home))
    monkeypatch.delenv("CODEX_API_KEY", raising=False)
    return world.codex_home


async def test_login_state_is_unknown_where_codex_cannot_tell(world, home):
    async def state(**more):
        return (await login_state(CODEX, world.env | more))[0]

    assert await state() is True
    (home / "auth.json").unlink()
    assert await state() is None  # The scripted model is a custom provider.
    (home / "config.toml").write_text("")
    assert (await state(), await state(CODEX_API_KEY="dummy")) == (False, None)
    (home / "config.toml").write_text("not toml")
    assert await state() is None
    assert (await login_state(str(home / "absent"), world.env))[0] is None


def test_an_account_is_the_same_after_its_tokens_are_renewed_and_names_no_secret(home):
    assert current_account().uses_key
    assert "dummy" not in str(current_account())
    log_in(home)
    first, login = current_account(), json.loads((home / "auth.json").read_text())
    login["tokens"] |= {"access_token": "new", "id_token": login["tokens"]["id_token"] + "x"}
    (home / "auth.json").write_text(json.dumps(login))

    assert current_account() == first
    assert first.login
    assert not first.uses_key


@pytest.mark.parametrize("junk", ["", "[]", '{"tokens": 3}', '{"tokens": {"id_token": "a.b"}}'])
def test_an_unreadable_login_is_unverified(home, junk):
    (home / "auth.json").write_text(junk)

    assert current_account().login == ""


def test_the_model_cache_gives_its_listed_models(home):
    assert cached_models() is None
    models = [{"slug": "shown"}, {"slug": "hidden", "visibility": "hide"}]
    (home / "models_cache.json").write_text(json.dumps({"models": models}))

    assert [model.slug for model in cached_models().models] == ["shown"]
