"""What codex can tell about the account for free: who it is, its login and its quota."""

import base64
import contextlib
import os
import time
from collections.abc import Mapping
from pathlib import Path
from subprocess import DEVNULL
from typing import Any, NamedTuple

import orjson
import trio

from cic import __version__
from cic.base.digest import short_digest
from cic.base.files import read_or_empty
from cic.base.lines import LineSplitter
from cic.base.processes import guarded
from cic.codex import pins
from cic.codex.build import Build, query
from cic.codex.config_files import user_config
from cic.codex.environment import codex_home
from cic.codex.quota import Quota
from cic.contract.errors import Failure

_LIVE_READ_SECONDS = 5
_GRACE = 0.5  # The app server sits out TERM for as long as a request of its own hangs.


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


def _user(tokens: dict[str, str]) -> object:
    payload = tokens.get("id_token", "").partition(".")[2].partition(".")[0]
    claims = orjson.loads(base64.urlsafe_b64decode(payload + "=="))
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
    """Ask a short-lived `codex app-server`. It needs a ChatGPT login and calls no model."""
    client = {"clientInfo": {"name": "cic", "version": __version__}}
    argv = [build.program, "app-server", *pins.feature_flags(build)]
    lines = LineSplitter(2**20)
    expected = (OSError, ValueError, KeyError, AttributeError, trio.BrokenResourceError)
    with trio.move_on_after(_LIVE_READ_SECONDS), contextlib.suppress(*expected):
        async with guarded(argv, env=env, cwd=Path("/"), stderr=DEVNULL, grace=_GRACE) as server:

            async def send(**message: Any) -> None:
                assert server.stdin
                await server.stdin.send_all(orjson.dumps(message) + b"\n")

            assert server.stdout
            await send(id=1, method="initialize", params=client)
            async for chunk in server.stdout:
                for reply in map(orjson.loads, lines.feed(bytes(chunk))):
                    if reply.get("id") == 1:
                        await send(method="initialized")
                        await send(id=2, method="account/rateLimits/read")
                    elif reply.get("id") == 2:
                        return Quota.parse(reply["result"]["rateLimits"], time.time())
    return None
