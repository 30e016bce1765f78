"""Asks codex what it supports and how it is set up, and remembers answers across processes."""

import contextlib
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import trio

from cic import __version__
from cic.base.digest import short_digest
from cic.base.files import FileLock, read_or_empty, remove, write_atomically
from cic.base.memo import Memo
from cic.codex import account
from cic.codex.build import Build, find_codex, identity, probe, read_version
from cic.codex.config_files import config_digest, is_cloud_policy_stale
from cic.codex.environment import codex_environment, codex_home
from cic.codex.setup import Setup, read_setup
from cic.config import Settings
from cic.contract.common import Isolation, Model
from cic.store.store import Store

# A version manager's shim stays the same file when the codex behind it changes.
_VERSION_SECONDS = 60
# As long as Codex itself keeps a workspace's policy.
_CHECK_SECONDS = 3600
_LOCK_POLL_SECONDS = 0.05


class Checks:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store = settings, store
        self.env = codex_environment(settings.pass_env)
        self._versions = Memo[str](_VERSION_SECONDS)
        self._under_way = Memo[Any](0)

    def without_config(self) -> dict[str, str]:
        """Give codex a blank home. Only `exec` can be told to ignore the user's config."""
        self.store.prepare()
        home = self.store.cache / "blank-codex-home"
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        # Codex makes no helper links in a home that lies in its temp folder.
        return self.env | {"CODEX_HOME": str(home), "TMPDIR": str(home / "tmp")}

    async def build(self) -> Build:
        """Describe the installed codex, with its login fresh enough for many to start at once."""
        program = find_codex(self.settings.codex_bin)
        key = identity(program)
        version = await self._versions.get(key, lambda: read_version(program, self.env))

        async def compute() -> Build:
            build = await probe(program, version, self.without_config())
            if refusal := build.refusal():
                raise refusal
            return build

        build = await self.remembered(Build, (key, version), compute)
        if account.is_login_expired():
            await self._refresh_login(build)
        return build

    async def _refresh_login(self, build: Build) -> None:
        """Refresh in one process at a time: a refresh token works only once."""
        self.store.prepare()
        while not (lock := FileLock.attempt(self.store.cache / "login.lock")):
            await trio.sleep(_LOCK_POLL_SECONDS)
        with lock:
            if account.is_login_expired():
                await account.refresh_login(build, self.env)

    def config_key(self, build: Build, cwd: Path, isolation: Isolation) -> tuple[object, ...]:
        """Give a value that changes with codex, its login, its config or its policy."""
        home = codex_home()
        # Under a policy that is due to be fetched anew, no answer is reused.
        freshness = time.time() if is_cloud_policy_stale(home) else None
        program = (identity(build.program), build.version)
        config = (config_digest(home, cwd), account.current_account(), freshness)
        chosen = (isolation == "inherit", self.settings.profile, self.settings.mcp_servers)
        return *program, *config, *chosen, str(cwd)

    def profile(self, isolation: Isolation) -> str | None:
        """Name the profile in force. It is a part of the user's config, and ignored with that."""
        return self.settings.profile if isolation == "inherit" else None

    async def setup(self, build: Build, cwd: Path, isolation: Isolation) -> Setup:
        env = self.env if isolation == "inherit" else self.without_config()
        return await self.remembered(
            Setup,
            self.config_key(build, cwd, isolation),
            lambda: read_setup(build, env, cwd, self.settings.mcp_servers, self.profile(isolation)),
        )

    async def remembered[M: Model](
        self, kind: type[M], key: object, compute: Callable[[], Awaitable[M]]
    ) -> M:
        """Give the answer for `key`, computing it at most once an hour. A failure is not kept."""
        file = self._file(kind, key)

        async def recall_or_compute() -> M:
            if known := self.recall(kind, key):
                return known
            self.remember(key, value := await compute())
            return value

        answer: M = self.recall(kind, key) or await self._under_way.get(file, recall_or_compute)
        return answer

    def recall[M: Model](self, kind: type[M], key: object) -> M | None:
        file = self._file(kind, key)
        with contextlib.suppress(ValueError):
            return kind.model_validate_json(read_or_empty(file)) if _is_fresh(file) else None
        return None

    def remember(self, key: object, value: Model) -> None:
        with contextlib.suppress(OSError):
            self.store.prepare()
            write_atomically(self._file(type(value), key), value.model_dump_json().encode())
            for file in self.store.cache.glob("check-*.json"):
                if not _is_fresh(file):
                    remove(file)

    def _file(self, kind: type[Model], key: object) -> Path:
        return self.store.cache / f"check-{short_digest(repr((__version__, kind, key)))}.json"


def _is_fresh(file: Path) -> bool:
    try:
        return abs(time.time() - os.stat(file).st_mtime) < _CHECK_SECONDS
    except OSError:
        return False
