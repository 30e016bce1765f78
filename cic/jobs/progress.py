"""What a job is doing and has done: its activity, and its log of steps."""

import contextlib
import logging
from collections import deque
from collections.abc import Callable

from cic.codex.events import clip
from cic.contract.common import Activity, Phase, Step
from cic.store.folder import JobFolder
from cic.store.records import iso

log = logging.getLogger(__name__)

MAX_LOG_BYTES = 8 * 2**20
_LINE_CHARS = 160
_OUTPUT_CHARS = 1000


class Progress:
    def __init__(
        self,
        folder: JobFolder,
        clean: Callable[[str], str],
        now: Callable[[], float],
        on_change: Callable[[], None],
    ) -> None:
        self._folder, self._clean, self._now, self.on_change = folder, clean, now, on_change
        self._recent: deque[Step] = deque(maxlen=5)
        self._logged = self._log_bytes = 0
        self.phase: Phase = "preparing"
        self._current: str | None = None
        self.files_changed = self.events_seen = 0
        self.last_event_at: float | None = None

    def enter(self, phase: Phase, current: str | None = None) -> None:
        if phase != self.phase:
            log.info("job %s: %s", self._folder.job_id, phase)
        self.phase, self._current = phase, current
        self.on_change()

    def count_events(self, count: int) -> None:
        self.events_seen += count
        self.last_event_at = self._now()

    def notice(self, text: str) -> None:
        self.add(Step(kind="notice", text=text))

    def add(self, step: Step) -> None:
        """Append a step to the job's log, redacted."""
        self._recent.append(step)
        self.on_change()
        if self._log_bytes > MAX_LOG_BYTES:
            return
        output = self._clean(step.output_tail or "")[-_OUTPUT_CHARS:]
        self._write(step.replace(text=self._clean(clip(step.text)), output_tail=output or None))
        if self._log_bytes > MAX_LOG_BYTES:
            self._write(Step(kind="notice", text="The log is full, so later steps are left out."))

    def _write(self, step: Step) -> None:
        with contextlib.suppress(OSError):  # A full disk must not stop paid work.
            step = step.replace(number=self._logged + 1, at=iso(self._now()))
            self._log_bytes += self._folder.append_step(step)
            self._logged += 1

    def activity(self) -> Activity:
        return Activity(
            phase=self.phase,
            current=self._one_line(self._current) if self._current else None,
            recent=[self._one_line(step.describe()) for step in self._recent],
            files_changed=self.files_changed,
        )

    def _one_line(self, text: str) -> str:
        line = " ".join(self._clean(clip(text)).split())
        return line if len(line) <= _LINE_CHARS else line[: _LINE_CHARS - 1] + "…"
