"""Naming the cause of a failed run. Codex gives no codes, only text."""

import contextlib
import re
from datetime import datetime, timedelta

from cic.codex.quota import Quota
from cic.contract.errors import Failure

_DEFAULT_DELAY_MS = 60_000
_CLOCK_TIME = re.compile(r"try again at (?:(\w{3}) (\d+)\w\w, (\d{4}) )?(\d+):(\d\d) ([AP])M", re.I)
_SPAN = r"(\d{1,7}(?:\.\d+)?) ?(ms|s|m|h|d)[a-z]*"  # As in 1m30s, or 4 days 3 hours.
_DELAY = re.compile(rf"(?:try again|retry) (?:in|after)(?: ?{_SPAN}){{1,4}}", re.I)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_UNIT_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}

# Applied to the terminal error alone, in order.
_CAUSES = (
    # Reported as a broken stream, but asking again would be stopped again.
    ("nonzero_exit", r"reason: content_filter"),
    ("codex_auth_required", r"status:? 401\b|^Missing environment variable|(sign|log) in again"),
    (
        "codex_quota_exceeded",
        r"^Quota exceeded|insufficient_quota|out of credits|hit your spend cap|status:? 402\b"
        r"|^To use Codex with your ChatGPT plan",
    ),
    ("codex_rate_limited", r"hit your usage limit|status:? 429\b|rate limit reached"),
    ("input_too_large", r"ran out of room|context_length_exceeded|input_too_large"),
    (
        "codex_unavailable",
        r"high demand|at capacity|status:? 5\d\d\b|^stream disconnected|^Connection failed"
        r"|request timed out|Error while reading the server response|Flex capacity unavailable",
    ),
)
_NOISE = re.compile(r"WARNING|^\s*\d*\s*\|")
_DRIFT = r"unexpected argument|unrecognized subcommand|Unknown feature flag|unknown config.* -c"
_BAD_CONFIG = (
    r"config\.toml|(loading|load( \w+)?) config|config is no longer|Model provider .* not"
    r"|Error: (invalid (type|value|transport)|unknown variant|missing field|data did not match)"
)
_ABOUT_THE_SCHEMA = re.compile(
    r"schema|response.?format|text\.format|structured.?output|json.?mode|['\"`](text|format)\\?['\"`]",
    re.IGNORECASE,
)


def refuses_schema(message: str) -> bool:
    """Say whether a provider's error may be about the output schema. Each words it its own way."""
    return bool(_ABOUT_THE_SCHEMA.search(message))


def turn_failure(
    message: str, *, model: str | None, effort: str | None, quota: Quota | None, now: float
) -> Failure:
    for code, pattern in _CAUSES:
        if re.search(pattern, message, re.IGNORECASE):
            waits = {
                "codex_rate_limited": _delay_ms(message, quota, now),
                "codex_unavailable": _DEFAULT_DELAY_MS,
            }
            return Failure(code, f"Codex: {message}", retry_after_ms=waits.get(code))
    if re.search(r"invalid|not supported|unsupported|not_found|not exist", message, re.IGNORECASE):
        for field, value, sign in (("reasoning_effort", effort, "effort"), ("model", model, "")):
            if value and (sign or value) in message:
                said = message.replace(value, "<value>")
                return Failure("invalid_arguments", f"The provider rejects it: {said}", field=field)
    return Failure("nonzero_exit", f"Codex: {message}")


def startup_failure(exit_code: int | None, stderr: str) -> Failure:
    """Name the cause when codex ended with no terminal event."""
    # A config error quotes the offending line, which may hold a secret.
    lines = [line for line in stderr.splitlines() if line.strip() and not _NOISE.search(line)]
    # Only its last words count: before them it logs what it was doing, file contents included.
    starts = [number for number, line in enumerate(lines) if re.match(r"[Ee]rror\b", line)]
    fatal = lines[starts[-1] :] if starts and exit_code in (1, 2) else []
    said = " ".join(line.strip() for line in fatal)
    if "no rollout found" in said:
        return Failure("follow_up_unavailable", "Codex no longer has that thread.")
    if "already has an active writer" in said:
        return Failure("thread_busy", "That thread is open elsewhere.", retry_after_ms=5000)
    if "input_too_large" in said:
        return Failure("input_too_large", "The prompt is past Codex's 1,048,576 characters.")
    if re.search(_DRIFT, said):
        return Failure("cli_contract_changed", f"Codex rejects cic's flags: {' '.join(fatal[:3])}")
    if re.search(_BAD_CONFIG, said):
        said = re.sub(r'(string) ".*"|(variant|integer|point) `[^`]*`', r"\1\2", said)
        return Failure("invalid_codex_config", f"Codex cannot load its config: {said}")
    said = "\n".join(lines[-8:])
    return Failure("nonzero_exit", f"Codex ended early, with status {exit_code}. {said}")


def _delay_ms(message: str, quota: Quota | None, now: float) -> int:
    if found := _DELAY.search(message):
        spans = re.findall(_SPAN, found[0].lower())
        return round(sum(float(count) * _UNIT_MS[unit] for count, unit in spans))
    windows = quota.windows.values() if quota else ()
    resets = [w.resets_at for w in windows if w.resets_at and (w.used_percent or 0) >= 100]
    if stated := _stated_minute(message, now):
        # The message gives the minute; a window that resets in it gives the second.
        resets = [at for at in resets if stated <= at < stated + 60] or [int(stated) + 60]
    reset = max(resets, default=0)
    return round((reset - now) * 1000) if reset > now else _DEFAULT_DELAY_MS


def _stated_minute(message: str, now: float) -> float | None:
    """Parse the reset time. Codex prints local time, with no date when it is today."""
    if found := _CLOCK_TIME.search(message):
        month, day, year, hour, minute, half = found.groups()
        with contextlib.suppress(ValueError):
            at = datetime.fromtimestamp(now).replace(
                hour=int(hour) % 12 + 12 * (half in "Pp"),
                minute=int(minute),
                second=0,
                microsecond=0,
            )
            if month:
                at = at.replace(int(year), _MONTHS.index(month.lower()) + 1, int(day))
            elif at.timestamp() + 3600 < now:
                at += timedelta(days=1)
            return at.timestamp()
    return None
