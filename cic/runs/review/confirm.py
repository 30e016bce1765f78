"""Checking findings: a second run writes scripts, and cic runs each on both sides of the change."""

import contextlib
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import NamedTuple

import trio

from cic.base.lines import Tail
from cic.codex.run import run_command
from cic.contract.common import Confirmation, Model, ReviewFinding, Step
from cic.jobs.context import JobContext
from cic.jobs.thread import Copy
from cic.runs.review.answers import split_off
from cic.runs.review.prompts import confirm_prompt, confirm_schema, listing

SCRIPT_SECONDS = 120.0
WORTH_CONFIRMING = ("critical", "high", "medium")
_MOST_SCRIPT_BYTES = 64_000
_OUTPUT_BYTES, _TAIL_CHARS = 2**16, 2000
_CANNOT_RUN = (126, 127)


class _Check(Model):
    """Codex's answer for one finding."""

    id: str
    reason: str = ""
    is_wrong: bool = False
    script: str | None = None


class _Ending(NamedTuple):
    exit_code: int | None  # None at the time limit.
    output: str

    def in_essence(self) -> tuple[int | None, str]:
        """Drop what differs between any two runs: times, line numbers, addresses, temp names."""
        return self.exit_code, re.sub(r"/tmp/\S+|0x[0-9a-f]+|[\d.]+", "", self.output)


@dataclass
class Confirmer:
    job: JobContext
    # Opens a clean, writable copy of a commit.
    open_copy: Callable[[str], AbstractAsyncContextManager[Copy]]
    before: str
    after: str
    has_submodules: bool

    async def confirm(
        self, findings: Sequence[ReviewFinding], context: str | None, most_bytes: int
    ) -> None:
        """Fill in each finding's `confirmation` as soon as it is known: a stop keeps those."""
        job, by_id = self.job, {finding.id: finding for finding in findings}
        prompt = confirm_prompt(listing(findings, most_bytes), self.before, SCRIPT_SECONDS, context)
        job.progress.enter("confirming")
        async with self.open_copy(self.after) as copy:
            thread = job.new_thread(copy, confirm_schema())
            thread.phase, thread.corrections_told = "confirming", len(job.corrections.texts)
            await job.run_turn(thread, prompt)
        if thread.failure:
            raise thread.failure

        checks: dict[str, _Check] = {}
        for item in split_off(thread.answer, "checks")[1]:
            with contextlib.suppress(ValueError):
                check = _Check.model_validate(item)
                checks.setdefault(check.id.strip().upper(), check)
        scripts = []
        for name, finding in by_id.items():
            check = checks.get(name) or _Check(id=name, reason="The second run gave no answer.")
            script = check.script if check.script and check.script.strip() else None
            finding.confirmation = result = Confirmation(
                status="disputed" if check.is_wrong and not script else "unconfirmed",
                script=job.clean(script) if script else None,
                reason=job.clean(check.reason),
            )
            scripts += [(name, script, result)] if script else []
        for name, script, result in scripts:
            if objection := await self._try(name, script, result):
                result.reason = f"{objection} {result.reason}".strip()
                result.status = "disputed" if checks[name].is_wrong else "unconfirmed"
            else:
                result.status = "reproduced"

    async def _try(self, name: str, script: str, result: Confirmation) -> str | None:
        """Run the script on both sides. Returns why it proves nothing, if it does not."""
        if "\0" in script or len(shlex.quote(script).encode(errors="replace")) > _MOST_SCRIPT_BYTES:
            return "The script is too long, or not text, so it was not run."
        after = await self._run(f"{name}'s script, on the reviewed code", script, self.after)
        result.output_tail = after.output
        if after.exit_code is None:
            return f"The script was stopped after {SCRIPT_SECONDS:g} s."
        if after.exit_code == 0:
            return "The script does not fail on the reviewed code."
        if after.exit_code in _CANNOT_RUN:
            return "The script needs a command that is missing or cannot be run."
        before = await self._run(f"{name}'s script, on the base", script, self.before)
        if before.exit_code is None:
            return f"On the base, the script was stopped after {SCRIPT_SECONDS:g} s."
        result.passes_on_base = before.exit_code == 0
        # On the base it may fail for want of the new code. Failing alike, it tests nothing new.
        if before.in_essence() != after.in_essence():
            return None
        if self.has_submodules:
            return "The script also fails on the base, but both sides have your current submodules."
        return "The script fails in the same way on the base, so this change is not the cause."

    async def _run(self, label: str, script: str, commit: str) -> _Ending:
        job, output, exit_code = self.job, Tail(_OUTPUT_BYTES), None
        job.progress.enter("confirming", label)
        async with self.open_copy(commit) as copy:
            root = shlex.quote(str(copy.launch.sandbox.root))
            text = script.encode(errors="replace").decode()
            with trio.move_on_after(SCRIPT_SECONDS):
                command = f"cd {root} || exit 126\n{text}"
                exit_code = await run_command(copy.launch, command, output.feed)
        tail = job.clean(output.text)[-_TAIL_CHARS:]
        job.progress.add(Step(kind="command", text=label, exit_code=exit_code, output_tail=tail))
        return _Ending(exit_code, tail)
