"""Codex's own log of a thread, which holds what its event stream does not."""

import contextlib
import mmap
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from cic.base.lines import LineSplitter
from cic.codex.environment import codex_home
from cic.codex.events import clip, output_end, parse_usage
from cic.codex.quota import Quota
from cic.contract.common import Step, Usage

# `exec resume` starts a new, paid thread when given anything that is not a UUID.
THREAD_ID = re.compile("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_LONGEST_LINE = 16 * 2**20
# In a call's JSON arguments, or in the JavaScript through which newer models reach their tools.
_COMMAND = re.compile(r"""\bcmd"?\s*:\s*(?:("(?:[^"\\]|\\.)*")|'([^'\\]*)'|`([^`\\$]*)`)""")
_EXIT_CODE = re.compile(r'(?:"exit_code": ?|exited with code )(-?\d{1,9})')
_FAILED_PATCH = re.compile("apply_patch verification failed|patch rejected")


@dataclass
class Rollout:
    usage: Usage | None = None
    quota: Quota | None = None
    model: str | None = None
    effort: str | None = None
    size: int = 0


def read_rollout(thread_id: str | None) -> Rollout:
    """Read the thread's total usage, newest quota reading and model, as far as they are there."""
    rollout = Rollout()
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        if not (path := _find(thread_id)):
            return rollout
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as log:
            rollout.size = len(log)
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
                rollout.effort = entry["payload"].get("effort")
    return rollout


def open_command(cwd: str, thread_id: str | None) -> str | None:
    """Give the command that opens a thread in Codex. `resume` would want cic's own permissions."""
    is_thread = THREAD_ID.fullmatch(thread_id or "")
    return shlex.join(["codex", "fork", "-C", cwd, str(thread_id)]) if is_thread else None


class RolloutTail:
    """Follows one turn's part of the rollout, to tell what the thread would keep if stopped."""

    def __init__(self, prompt: str, offset: int) -> None:
        self._prompt, self._offset = prompt.strip(), offset
        self._lines = LineSplitter(_LONGEST_LINE)
        self.path: Path | None = None
        self.has_prompt = False
        # The calls that have no output yet, by their id.
        self.open_calls: dict[str, str] = {}

    def read(self, thread_id: str | None) -> list[Step]:
        """Read on. Returns the commands that have ended, and the patches that have failed."""
        steps: list[Step] = []
        with contextlib.suppress(OSError, ValueError):
            self.path = self.path or _find(thread_id)
            if not self.path:
                return steps
            with self.path.open("rb") as file:
                file.seek(self._offset)
                while chunk := file.read(2**20):
                    self._offset += len(chunk)
                    for line in self._lines.feed(chunk):
                        if b'"response_item"' in line[:200]:
                            with contextlib.suppress(ValueError, TypeError, LookupError):
                                steps += self._take(orjson.loads(line)["payload"])
        return steps

    def _take(self, item: dict[str, Any]) -> list[Step]:
        kind = str(item["type"])
        if kind == "message" and item["role"] == "user":
            self.has_prompt |= self._prompt in _text(item["content"])
        elif kind in ("function_call", "custom_tool_call"):
            self.open_calls[item["call_id"]] = str(item.get("arguments") or item["input"])
        elif kind.endswith("_call_output"):
            return _call_steps(self.open_calls.pop(item["call_id"]), _text(item["output"]))
        return []


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if "text" in part)


def _call_steps(call: str, output: str) -> list[Step]:
    said = output.partition("Output:\n")[2].strip() or output
    if "*** Begin Patch" in call and _FAILED_PATCH.search(output):
        return [Step(kind="edit", text="could not apply a patch", output_tail=output_end(said))]
    commands = _COMMAND.findall(call)
    if len(commands) != 1:  # Of several in one script, some may never have been reached.
        return []
    [(quoted, *plain)] = commands
    command = clip(orjson.loads(quoted) if quoted else "".join(plain))
    with contextlib.suppress(ValueError, TypeError, KeyError):
        said = str(orjson.loads(said)["output"])
    code = int(found[1]) if (found := _EXIT_CODE.search(output)) else None
    return [Step(kind="command", text=command, exit_code=code, output_tail=output_end(said))]


def _find(thread_id: str | None) -> Path | None:
    """Find a thread's file. The id starts with its creation time, which spares a full search."""
    if not (thread_id and THREAD_ID.fullmatch(thread_id)):
        return None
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
