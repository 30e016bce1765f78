"""A reading of the account's quota, and what it means at a given time. No I/O."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import Field

from cic.contract.common import Model, RateLimit, Window, WindowName

STALE_SECONDS = 1800
_LOW_PERCENT = 25
_DAY_MINUTES = 1440


def _snake_case(fields: dict[str, Any]) -> dict[str, Any]:
    return {re.sub("(?=[A-Z])", "_", name).lower(): value for name, value in fields.items()}


class Quota(Model):
    as_of: Annotated[float, Field(ge=0, lt=1e11)]
    windows: dict[WindowName, Window]
    plan_type: str | None = None
    reached: WindowName | None = None
    blocked: bool = False

    @classmethod
    def parse(cls, limits: Any, as_of: float) -> Self | None:
        """From a rollout file's `rate_limits`, or the app server's `rateLimits`."""
        try:
            return cls._parse(_snake_case(limits), as_of)
        except ValueError, TypeError, AttributeError:
            return None

    @classmethod
    def _parse(cls, limits: dict[str, Any], as_of: float) -> Self | None:
        slots = {n: _snake_case(limits[n]) for n in ("primary", "secondary") if limits.get(n)}
        parsed = {
            slot: Window.model_validate({"window_minutes": raw.get("window_duration_mins")} | raw)
            for slot, raw in slots.items()
        }
        # A plan with only a weekly window sends it in the first slot.
        ordered = sorted(parsed, key=lambda slot: parsed[slot].window_minutes or 0)
        names: list[WindowName] = ["primary", "secondary"]
        if len(ordered) == 1:
            minutes = parsed[ordered[0]].window_minutes
            is_long = minutes > _DAY_MINUTES if minutes else ordered == ["secondary"]
            names = names[is_long:]
        labels = dict(zip(ordered, names, strict=False))
        reason = str(limits.get("rate_limit_reached_type"))
        blocked = limits.get("spend_control_reached") is True or reason.startswith("workspace_")
        if not (parsed or blocked):
            return None
        return cls(
            as_of=as_of,
            windows={labels[slot]: window for slot, window in parsed.items()},
            plan_type=limits.get("plan_type"),
            reached=labels.get(reason),
            blocked=blocked,
        )

    def is_fresh(self, now: float) -> bool:
        resets = (window.resets_at or float("inf") for window in self.windows.values())
        return now - self.as_of <= STALE_SECONDS and all(at > now for at in resets)

    def report(self, now: float) -> RateLimit:
        windows = {name: _at(window, now) for name, window in self.windows.items()}
        left = {
            name: window.remaining_percent
            for name, window in windows.items()
            if window.remaining_percent is not None and window.seconds_until_reset is not None
        }
        report = RateLimit(
            as_of=datetime.fromtimestamp(self.as_of, UTC).isoformat(timespec="seconds"),
            age_seconds=max(0, int(now - self.as_of)),
            is_stale=now - self.as_of > STALE_SECONDS,
            plan_type=self.plan_type,
            primary=windows.get("primary"),
            secondary=windows.get("secondary"),
        )
        tightest = min(left, key=left.__getitem__, default=None)
        if self.blocked:
            report.status, report.note = "exhausted", "A spending limit blocks this account."
        elif self.reached:
            if self.reached in left:
                report.status, report.limiting_window = "exhausted", self.reached
        elif tightest and left[tightest] < _LOW_PERCENT:
            report.status = "limited" if left[tightest] > 0 else "exhausted"
            report.limiting_window = tightest
        elif left.keys() == windows.keys():
            report.status = "available"
        return report


def _at(window: Window, now: float) -> Window:
    current = Window(window_minutes=window.window_minutes, resets_at=window.resets_at)
    if window.resets_at is not None:
        current.reset_passed = window.resets_at <= now
        current.seconds_until_reset = max(0, int(window.resets_at - now))
    if window.used_percent is not None and not current.reset_passed:
        current.used_percent = window.used_percent
        current.remaining_percent = round(max(0.0, 100 - window.used_percent), 2)
    return current
