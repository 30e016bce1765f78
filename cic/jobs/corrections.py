"""The corrections that a running job has been sent.

Any process may add one to the job's folder. Its file stays until Codex has been told, so that a
follow-up still delivers it if the job ends first.
"""

from collections.abc import Callable
from pathlib import Path

import trio

from cic.base.files import remove
from cic.secrets.redact import sanitize
from cic.store.folder import JobFolder


def undelivered_notes(folder: JobFolder) -> list[str]:
    texts = folder.read_corrections().values()
    return [f"This correction did not reach Codex: {sanitize(text, 200)}" for text in texts]


class Corrections:
    def __init__(self, folder: JobFolder, on_arrival: Callable[[str], None]) -> None:
        self._folder, self._on_arrival = folder, on_arrival
        self._received: dict[Path, str] = {}
        self._arrived = trio.Event()

    @property
    def texts(self) -> list[str]:
        return list(self._received.values())

    def collect(self) -> None:
        """Read those that have been added to the job's folder."""
        for path, text in self._folder.read_corrections(known=self._received).items():
            self._received[path] = text
            self._on_arrival(text)
            self._arrived.set()
            self._arrived = trio.Event()

    async def wait_past(self, count: int) -> None:
        while len(self._received) <= count:
            await self._arrived.wait()

    def mark_delivered(self, count: int) -> None:
        for path in list(self._received)[:count]:
            remove(path)

    def close(self) -> None:
        """Refuse any more, unless one is undelivered. One that just got in is collected."""
        self._folder.close_corrections()
        self.collect()
