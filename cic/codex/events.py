"""Codex's event stream, folded into a transcript of bounded size. No I/O."""

import re
from collections import deque
from collections.abc import Callable
from typing import Any

import orjson

from cic.base.lines import LineSplitter
from cic.contract.common import Usage

_LONGEST_LINE = 16 * 2**20
_MOST_FILES = 10_000
_STEP_CHARS = 2000
_SHELL = re.compile(r"\S*sh -l?c ")
_QUOTED = re.compile(r"""'([^']*)'?|"((?:[^"\\]|\\.)*)"?""", re.DOTALL)


def clip(text: str) -> str:
    """Cut at a space, so that no secret is halved out of the reach of redaction."""
    if len(text) <= _STEP_CHARS:
        return text
    return "".join(f"{text[:_STEP_CHARS]}x".rsplit(None, 1)[:-1]) + " …"


def parse_usage(counts: Any) -> Usage | None:
    try:
        usage = Usage.model_validate(counts)
    except ValueError:
        return None
    return usage.model_copy(update={"total_tokens": usage.input_tokens + usage.output_tokens})


class Transcript:
    def __init__(self, answer_bytes: int, on_events: Callable[[int], None]) -> None:
        self._answer_bytes = answer_bytes
        self._on_events = on_events
        self._lines = LineSplitter(max(answer_bytes, _LONGEST_LINE))
        self.thread_id: str | None = None
        self.answer = ""
        self.answer_was_cut = False
        self.completed = False
        self.turn_error: str | None = None
        self.last_error: str | None = None
        self.warnings: deque[str] = deque(maxlen=5)
        self.thread_usage: Usage | None = None
        self.current: str | None = None
        self.steps: deque[str] = deque(maxlen=5)
        self.files: set[str] = set()

    @property
    def has_ended(self) -> bool:
        return self.completed or self.turn_error is not None

    def feed(self, chunk: bytes) -> None:
        count = 0
        for line in self._lines.feed(chunk):
            if line.startswith(b"{") and not self.has_ended:
                try:
                    self._take(orjson.loads(line))
                except (ValueError, TypeError, KeyError, AttributeError):
                    continue  # Cut short, or a shape from another release.
                count += 1
        if count:
            self._on_events(count)

    def _take(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "thread.started":
                self.thread_id = str(event["thread_id"])[:100]
            case "turn.completed":
                self.completed, self.current = True, None
                self.thread_usage = parse_usage(event.get("usage"))
            case "turn.failed":
                self.turn_error = str((event.get("error") or {}).get("message"))[:20_000]
            case "error":  # Retries are reported this way too, so it decides nothing.
                self.last_error = str(event["message"])[:20_000]
                self._step(self.last_error)
            case "item.started" if event["item"]["type"] == "command_execution":
                self.current = _command(event["item"])
            case "item.completed":
                self._complete(event["item"])

    def _complete(self, item: dict[str, Any]) -> None:
        match item["type"]:
            case "command_execution":
                self.current = None
                self._step(f"{_command(item)} (exit {item.get('exit_code')})")
            case "file_change":
                paths = [str(change["path"])[:_STEP_CHARS] for change in item["changes"]]
                self.files.update(paths[: _MOST_FILES - len(self.files)])
                self._step(f"edited {', '.join(paths)}")
            case "agent_message":  # Progress messages look the same; the last one is the answer.
                self._keep_answer(item["text"].encode())
            case "reasoning":
                self._step(str(item["text"]))
            # Codex remarks on deprecated features even when they are being switched off.
            case "error" if "[features]" not in item["message"]:
                self.warnings.append(clip(item["message"]))

    def _step(self, text: str) -> None:
        self.steps.append(clip(text))

    def _keep_answer(self, text: bytes) -> None:
        self.answer_was_cut = len(text) > self._answer_bytes
        if self.answer_was_cut:
            # At spaces, so that no secret is halved out of the reach of redaction.
            half = self._answer_bytes // 2
            head, tail = text[:half].rsplit(None, 1)[:1], text[-half:].split(None, 1)[-1:]
            text = b"\n[... cut at MAX_OUTPUT_BYTES ...]\n".join(head + tail)
        self.answer = text.decode(errors="ignore")


def _command(item: dict[str, Any]) -> str:
    """As the model wrote it: Codex's quoting would also hide a quoted secret from redaction."""
    command = clip(str(item["command"]))
    shell = _SHELL.match(command)
    return _QUOTED.sub(_unquote, command[shell.end() :]) if shell else command


def _unquote(quoted: re.Match[str]) -> str:
    return quoted[1] or re.sub(r"""\\([\\"$`])""", r"\1", quoted[2] or "")
