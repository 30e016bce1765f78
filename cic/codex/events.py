"""Codex's event stream, folded into a transcript of bounded size. No I/O."""

import contextlib
import re
from collections import Counter, deque
from typing import Any

import orjson

from cic.base.lines import LineSplitter
from cic.contract.common import Step, Usage

_LONGEST_LINE = 16 * 2**20
_OUTPUT_CHARS = 8000
_STEP_CHARS = 2000
_SHELL = re.compile(r"\S*sh -l?c ")
_QUOTED = re.compile(r"""'([^']*)'?|"((?:[^"\\]|\\.)*)"?""", re.DOTALL)


def clip(text: str) -> str:
    """Cut at a space, so that no secret is halved out of the reach of redaction."""
    if len(text) <= _STEP_CHARS:
        return text
    return "".join(f"{text[:_STEP_CHARS]}x".rsplit(None, 1)[:-1]) + " …"


def output_end(text: str) -> str:
    """Keep the end of a command's output, from a space on, and enough of it for redaction."""
    if len(text) <= _OUTPUT_CHARS:
        return text
    return "".join(f"x{text[-_OUTPUT_CHARS:]}".split(None, 1)[1:])


def parse_usage(counts: Any) -> Usage | None:
    try:
        usage = Usage.model_validate(counts)
    except ValueError:
        return None
    return usage.model_copy(update={"total_tokens": usage.input_tokens + usage.output_tokens})


class Transcript:
    def __init__(self, answer_bytes: int) -> None:
        self._answer_bytes = answer_bytes
        self._lines = LineSplitter(max(answer_bytes, _LONGEST_LINE))
        self._steps: list[Step] = []
        self._reported: Counter[str] = Counter()
        self.thread_id: str | None = None
        self.answer = ""
        self.answer_was_cut = False
        self.has_worked = False
        self.completed = False
        self.turn_error: str | None = None
        self.last_error: str | None = None
        self.warnings: deque[str] = deque(maxlen=5)
        self.thread_usage: Usage | None = None
        self.open_commands: dict[object, str] = {}

    @property
    def has_ended(self) -> bool:
        return self.completed or self.turn_error is not None

    @property
    def current(self) -> str | None:
        return None if self.has_ended else next(reversed(self.open_commands.values()), None)

    def feed(self, chunk: bytes) -> tuple[int, list[Step]]:
        """Take in more of the stream. Returns how many events it held, and their steps."""
        count, self._steps = 0, []
        for line in self._lines.feed(chunk):
            if line.startswith(b"{") and not self.has_ended:
                try:
                    self._take(orjson.loads(line))
                except ValueError, TypeError, KeyError, AttributeError:
                    continue  # Cut short, or a shape from another release.
                count += 1
        return count, self._steps

    def claim(self, command: str) -> bool:
        """Say whether the stream reported this command, using up one of its reports."""
        key = _command_key(command)
        if was_reported := self._reported[key] > 0:
            self._reported[key] -= 1
        return was_reported

    def _take(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "thread.started":
                self.thread_id = str(event["thread_id"])[:100]
            case "turn.completed":
                self.completed = True
                self.thread_usage = parse_usage(event.get("usage"))
            case "turn.failed":
                self.turn_error = str((event.get("error") or {}).get("message"))[:20_000]
            case "error":  # Retries are reported this way too, so it decides nothing.
                self.last_error = str(event["message"])[:20_000]
                self._steps.append(Step(kind="notice", text=clip(self.last_error)))
            case "item.started" if event["item"]["type"] == "command_execution":
                self._open(event["item"])
            case "item.completed":
                self._complete(event["item"])

    def _open(self, item: dict[str, Any]) -> None:
        if item.get("id") not in self.open_commands:
            command = self.open_commands[item.get("id")] = _command(item)
            self._reported[_command_key(command)] += 1
            self.has_worked = True

    def _complete(self, item: dict[str, Any]) -> None:
        match item["type"]:
            case "command_execution":
                self._open(item)
                command = self.open_commands.pop(item.get("id"))
                output, code = (
                    output_end(item.get("aggregated_output") or ""),
                    item.get("exit_code"),
                )
                step = Step(kind="command", text=command, exit_code=code, output_tail=output)
            case "file_change":
                paths = ", ".join(str(change["path"]) for change in item["changes"])
                verb = "could not edit" if item.get("status") == "failed" else "edited"
                step = Step(kind="edit", text=clip(f"{verb} {paths}"))
            case "agent_message":  # Progress messages look the same; the last one is the answer.
                self._keep_answer(item["text"].encode())
                step = Step(kind="remark", text=clip(_prose(self.answer)))
            case "reasoning":
                step = Step(kind="remark", text=clip(str(item["text"])))
            case kind:
                # Codex remarks on deprecated features even when they are being switched off.
                if kind == "error" and "[features]" not in item["message"]:
                    self.warnings.append(clip(item["message"]))
                return
        self.has_worked = True
        self._steps.append(step)

    def _keep_answer(self, text: bytes) -> None:
        self.answer_was_cut = len(text) > self._answer_bytes
        if self.answer_was_cut:
            # At spaces, so that no secret is halved out of the reach of redaction.
            half = self._answer_bytes // 2
            head, tail = text[:half].rsplit(None, 1)[:1], text[-half:].split(None, 1)[-1:]
            text = b"\n[... cut at MAX_OUTPUT_BYTES ...]\n".join(head + tail)
        self.answer = text.decode(errors="ignore")


def _prose(message: str) -> str:
    """Unwrap a message's summary: an output schema shapes progress messages too."""
    with contextlib.suppress(ValueError, TypeError, KeyError):
        return str(orjson.loads(message)["summary"])
    return message


def _command_key(command: str) -> str:
    """Reduce a command to what survives quoting and clipping."""
    return re.sub(r"\W", "", clip(command))[:80]


def _command(item: dict[str, Any]) -> str:
    """Unquote the command, since Codex's quoting would hide a quoted secret from redaction."""
    command = clip(str(item["command"]))
    shell = _SHELL.match(command)
    return _QUOTED.sub(_unquote, command[shell.end() :]) if shell else command


def _unquote(quoted: re.Match[str]) -> str:
    return quoted[1] or re.sub(r"""\\([\\"$`])""", r"\1", quoted[2] or "")
