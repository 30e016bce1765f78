"""The actor that keeps the newest quota reading, and on which jobs wait for quota."""

import contextlib
import random
from dataclasses import dataclass
from pathlib import Path

import orjson
import trio

from cic.actors.mailbox import Message
from cic.actors.services import Services
from cic.actors.status import GetBuild
from cic.base.files import read_or_empty, write_atomically
from cic.base.memo import Memo
from cic.codex.account import Account, current_account, read_live_quota
from cic.codex.environment import codex_environment
from cic.codex.quota import Quota
from cic.contract.common import RateLimit
from cic.contract.errors import Failure

_LIVE_READ_REUSE_SECONDS = 5
_CLOCK_SLACK_SECONDS = 60
_WAKE_SECONDS = 5
_JITTER_SECONDS = 3


@dataclass(frozen=True)
class RecordQuota(Message[None]):
    account: Account
    quota: Quota


@dataclass(frozen=True)
class GetRateLimit(Message[RateLimit]):
    refresh: bool = False


@dataclass(frozen=True)
class WaitForQuota(Message[None]):
    """Answered at `until` by the wall clock, or sooner if quota is seen to be back."""

    until: float


class RateLimitActor:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._newest: dict[Account, Quota] = {}
        self._live = Memo[Quota | None](_LIVE_READ_REUSE_SECONDS)

    async def handle(self, message: Message[object]) -> object:
        match message:
            case RecordQuota(account, quota):
                self._record(account, quota)
                return None
            case GetRateLimit(refresh):
                return await self._report(refresh)
            case WaitForQuota(until):
                await self._wait(until)
                return None
        raise TypeError(message)

    async def _wait(self, until: float) -> None:
        """Sleep in short steps, since trio's clock stands still while a laptop sleeps."""
        now, account = self._services.store.now, current_account()
        until += random.uniform(0, _JITTER_SECONDS)  # Waiting jobs must not all return at once.
        first = self._recall(account)
        was_exhausted = first and first.report(now()).status == "exhausted"
        while (left := until - now()) > 0:
            await trio.sleep(min(left, _WAKE_SECONDS))
            if current_account() != account:
                return
            newest = self._recall(account) if was_exhausted else None
            if newest and newest.report(now()).status in ("available", "limited"):
                return

    def _file(self, account: Account) -> Path:
        return self._services.store.cache / f"quota-{account.home}.json"

    def _recall(self, account: Account) -> Quota | None:
        """Return our reading or the file's, if another server has written a newer one."""
        known = [self._newest.get(account)]
        with contextlib.suppress(ValueError, TypeError, KeyError):
            stored = orjson.loads(read_or_empty(self._file(account)))
            if stored["login"] == account.login:
                known.append(Quota.model_validate(stored["quota"]))
        # A reading from a clock that has since been set back would outrank every new one.
        latest = self._services.store.now() + _CLOCK_SLACK_SECONDS
        usable = (quota for quota in known if quota and quota.as_of <= latest)
        return max(usable, key=lambda quota: quota.as_of, default=None)

    def _record(self, account: Account, quota: Quota) -> None:
        known = self._recall(account)
        if known and known.as_of > quota.as_of:
            return
        self._newest[account] = quota
        with contextlib.suppress(OSError):
            self._services.store.prepare()
            stored = {"login": account.login, "quota": quota.model_dump()}
            write_atomically(self._file(account), orjson.dumps(stored))

    async def _report(self, refresh: bool) -> RateLimit:
        account, now = current_account(), self._services.store.now
        quota, live = self._recall(account), None
        is_current = quota and quota.is_fresh(now()) and account.login
        # A key has no windows; a live read would give those of a ChatGPT login beside it.
        if refresh and not (is_current or account.uses_key):
            live = await self._live.get(account, lambda: self._read_live(account))
        if live:
            self._record(account, live)
            return live.report(now()).model_copy(update={"source": "live"})
        if not quota:
            return RateLimit(note="No reading yet for this login; any run records one.")
        report = quota.report(now())
        if not account.login:
            note = "The login is not in a file, so this reading may be another account's."
            report.status, report.home_unverified, report.note = "unknown", True, note
        return report

    async def _read_live(self, account: Account) -> Quota | None:
        try:
            build = await self._services.status.ask(GetBuild())
        except Failure:
            return None
        quota = await read_live_quota(build, codex_environment(self._services.settings.pass_env))
        return quota if current_account() == account else None
