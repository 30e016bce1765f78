"""The line on a terminal that shows what a job is doing."""

import contextlib
import sys
from collections.abc import Awaitable, Callable, Iterator
from typing import Self


class ActivityLine:
    """Draws on stderr while it is entered. It does nothing unless that is a terminal."""

    def __init__(self, *, is_wanted: bool) -> None:
        self._line = None
        if is_wanted and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
            from rich.table import Column

            one_line = Column(no_wrap=True, overflow="ellipsis", ratio=1)
            text = TextColumn("{task.description}", markup=False, table_column=one_line)
            self._line = Progress(
                *(SpinnerColumn(), TimeElapsedColumn(), text),
                console=Console(stderr=True),
                transient=True,
                expand=True,
            )
            self._task = self._line.add_task("preparing", total=None)

    def __enter__(self) -> Self:
        if self._line:
            self._line.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._line:
            self._line.stop()

    @contextlib.contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the line away, so that other output can be printed above it."""
        self.__exit__()
        yield
        self.__enter__()

    def show(self, message: str) -> None:
        if self._line:
            self._line.update(self._task, description=message)

    @property
    def progress(self) -> Callable[[str], Awaitable[None]] | None:
        async def report(message: str) -> None:
            self.show(message)

        return report if self._line else None
