"""The line on a terminal that shows what a job is doing."""

import contextlib
import sys
from collections.abc import Awaitable, Callable, Iterator


@contextlib.contextmanager
def activity_line(*, is_wanted: bool) -> Iterator[Callable[[str], Awaitable[None]] | None]:
    if not (is_wanted and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
    from rich.table import Column

    one_line = Column(no_wrap=True, overflow="ellipsis", ratio=1)
    text = TextColumn("{task.description}", markup=False, table_column=one_line)
    console = Console(stderr=True)
    columns = (SpinnerColumn(), TimeElapsedColumn(), text)
    with Progress(*columns, console=console, transient=True, expand=True) as line:
        task = line.add_task("preparing", total=None)

        async def update(message: str) -> None:
            line.update(task, description=message)

        yield update
