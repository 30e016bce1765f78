"""What codex can tell about the account for free: who it is, its login and its quota."""

import base64
import contextlib
import os
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import orjson

from cic.base.digest import short_digest
from cic.base.files import read_or_empty
from cic.codex.app_server import ask_app_server
from cic.codex.build import Build, query
from cic.codex.config_files import dig, user_config
from cic.codex.environment import codex_home
from cic.codex.quota import Quota
from cic.contract.errors import Failure

_LIVE_READ_SECONDS = 5
_REFRESH_SECONDS = 15
_REFRESH_MARGIN_SECONDS = 300  # Codex's own.


class Account(NamedTuple):
    """Digests that tell logins apart. `login` is empty where it is kept in a keyring."""

    home: str
    login: str
    uses_key: bool = False


def current_account() -> Account:
    """The one that `codex exec` would bill."""
    home, key = short_digest(str(codex_home())), os.environ.get("CODEX_API_KEY")
    with contextlib.suppress(ValueError, AttributeError):
        stored = orjson.loads(read_or_empty(codex_home() / "auth.json"))
        if not key and stored.get("auth_mode") != "apikey" and (tokens := stored.get("tokens")):
            # The members of a workspace share its account id, but each has their own quota.
            return Account(home, short_digest(f"{tokens.get('account_id')} {_user(tokens)}"))
        key = key or stored.get("OPENAI_API_KEY")
    return Account(home, short_digest(str(key)), uses_key=True) if key else Account(home, "")


def _claims(token: str) -> Any:
    payload = token.partition(".")[2].partition(".")[0]
    return orjson.loads(base64.urlsafe_b64decode(payload + "=="))


def _user(tokens: dict[str, str]) -> object:
    claims = _claims(tokens.get("id_token", ""))
    return claims.get("sub") or claims.get("email")


async def login_state(program: str, env: Mapping[str, str]) -> tuple[bool | None, str]:
    """Whether codex is logged in, or None where `login status` cannot tell; and why."""
    try:
        done = await query(program, "login", "status", env=env)
    except Failure as failure:
        return None, failure.error.message
    said = done.stderr.decode(errors="replace")
    if not done.returncode:
        return True, "Logged in using ChatGPT." if "ChatGPT" in said else "Logged in with a key."
    if "Not logged in" not in said:
        return None, "`codex login status` failed."
    provider = user_config(codex_home()).get("model_provider", "openai")
    if env.get("CODEX_API_KEY") or provider != "openai":
        return None, "No stored login, but CODEX_API_KEY or a custom provider may not need one."
    return False, "Not logged in: run `codex login`."


async def read_live_quota(build: Build, env: Mapping[str, str]) -> Quota | None:
    """Fetch the quota. That needs a ChatGPT login, and calls no model."""
    method = "account/rateLimits/read"
    with contextlib.suppress(Failure):
        replies = await ask_app_server(build, env, {method: None}, _LIVE_READ_SECONDS)
        return Quota.parse(dig(replies.results, method, "rateLimits"), time.time())
    return None


def is_login_expired() -> bool:
    """Say whether the next codex would refresh the ChatGPT login's token."""
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        token = orjson.loads(read_or_empty(codex_home() / "auth.json"))["tokens"]["access_token"]
        is_due = _claims(token)["exp"] < time.time() + _REFRESH_MARGIN_SECONDS
        return bool(is_due) and not current_account().uses_key
    return False


async def refresh_login(build: Build, env: Mapping[str, str]) -> None:
    """Have codex refresh the token. If that fails, the run itself will say why."""
    await ask_app_server(build, env, {"account/read": {"refreshToken": True}}, _REFRESH_SECONDS)
