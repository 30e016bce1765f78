"""Codex's own log of a thread, which holds what its event stream does not."""

import contextlib
import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from cic.codex.environment import codex_home
from cic.codex.events import parse_usage
from cic.codex.quota import Quota
from cic.contract.common import Usage

# `exec resume` starts a new, paid thread when given anything that is not a UUID.
THREAD_ID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


@dataclass
class Rollout:
    usage: Usage | None = None
    quota: Quota | None = None
    model: str | None = None


def read_rollout(thread_id: str | None) -> Rollout:
    """The thread's total usage, newest quota reading and model, as far as they are there."""
    rollout = Rollout()
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        path = _find(thread_id) if thread_id and THREAD_ID.fullmatch(thread_id) else None
        if not path:
            return rollout
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as log:
            for entry in islice(_newest_first(log, b'"type":"token_count"'), 20):
                payload, at = entry["payload"], datetime.fromisoformat(entry["timestamp"])
                totals = (payload.get("info") or {}).get("total_token_usage")
                rollout.usage = rollout.usage or parse_usage(totals)
                limits = payload.get("rate_limits") or {}
                # Of several limits, such as one model's own, Codex logs only the last.
                if limits.get("limit_id") in (None, "codex"):
                    rollout.quota = rollout.quota or Quota.parse(limits, at.timestamp())
                if rollout.usage and rollout.quota:
                    break
            for entry in islice(_newest_first(log, b'"type":"turn_context"'), 1):
                rollout.model = str(entry["payload"]["model"])
    return rollout


def _find(thread_id: str) -> Path | None:
    """The id starts with its creation time, which spares a search of the whole history."""
    created = datetime.fromtimestamp(int(thread_id.replace("-", "")[:12], 16) / 1000, UTC)
    for days in (0, -1, 1):  # Folders are named in local time.
        folder = codex_home() / f"sessions/{created + timedelta(days):%Y/%m/%d}"
        for path in folder.glob(f"rollout-*-{thread_id}.jsonl"):
            return path
    return None


def _newest_first(log: mmap.mmap, marker: bytes) -> Iterator[dict[str, Any]]:
    end = len(log)
    while (at := log.rfind(marker, 0, end)) >= 0:
        end, stop = log.rfind(b"\n", 0, at) + 1, log.find(b"\n", at)
        if stop >= 0:  # A killed codex can leave its last line unfinished.
            yield orjson.loads(log[end:stop])
