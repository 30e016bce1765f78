"""One Codex thread of a job, and what it is told when it is resumed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson

from cic.codex.launch import Launch
from cic.codex.run import Run
from cic.contract.common import Phase
from cic.contract.errors import Failure
from cic.scratch.checkout import Scratch

CONTINUE = "Continue where you left off, and finish what was last asked of you in this thread."


@dataclass(frozen=True)
class Copy:
    """A scratch tree with its sandbox open."""

    scratch: Scratch
    launch: Launch


@dataclass
class Thread:
    copy: Copy
    schema: Mapping[str, Any] | None
    # Set once the thread holds a prompt: Codex may be unable to resume it sooner.
    id: str | None = None
    # One for each codex process, oldest first.
    runs: list[Run] = field(default_factory=list)
    corrections_told: int = 0
    # The job's phase while Codex works on this thread.
    phase: Phase = "working"

    @property
    def completed(self) -> bool:
        return bool(self.runs) and self.runs[-1].transcript.completed

    @property
    def has_answered(self) -> bool:
        return any(run.transcript.completed for run in self.runs)

    @property
    def failure(self) -> Failure | None:
        return self.runs[-1].failure if self.runs else None

    @property
    def answer(self) -> str:
        """The newest complete answer, or else the last thing that Codex said."""
        said = [run.transcript for run in self.runs]
        usable = [one for one in said if one.completed] or [one for one in said if one.answer]
        return usable[-1].answer if usable else ""

    def drop_schema(self) -> str:
        """Stop sending the output schema, and return the words that ask for the same answer."""
        schema, self.schema = orjson.dumps(self.schema).decode(), None
        return (
            "Do what was last asked of you. From now on, make each final message one JSON object "
            f"that fits this JSON Schema, with no other text:\n{schema}"
        )

    def next_prompt(self, prompt: str, corrections: Sequence[str]) -> str:
        """Build the next message from `prompt`, which may be empty, and unsent corrections."""
        parts = [prompt] if prompt else []
        if self.runs and not prompt:
            cut = self.runs[-1].transcript.open_commands.values()
            parts += [f"This command was cut short, and its output is lost:\n{c}" for c in cut]
            parts.append("Processes that you started are gone. Your files are as you left them.")
        if corrections:
            parts += [f"A correction from the user:\n{text}" for text in corrections]
            parts.append(
                "The request still stands, except as corrected. Your final answer replaces any "
                "earlier one, so make it cover the whole request."
            )
        return "\n\n".join(parts if prompt or corrections else [*parts, CONTINUE])
