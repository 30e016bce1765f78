"""Describes one project of the zoo: how to get it, test it and break it."""

from dataclasses import dataclass, field
from typing import NamedTuple

PYTEST_COUNTS = r"[0-9]+ (passed|failed|skipped|xfailed|xpassed|errors?)\b"


class Edit(NamedTuple):
    """Replaces the first `old` in a file. `old` lies within one line."""

    path: str
    old: str
    new: str

    def applied_to(self, text):
        if self.old not in text:
            raise ValueError(f"{self.path} does not hold {self.old!r}")
        return text.replace(self.old, self.new, 1)

    def as_patch(self, text):
        """Writes the edit in the format of Codex's patch tool."""
        line = next(line for line in text.splitlines() if self.old in line)
        hunk = f"@@\n-{line}\n+{self.applied_to(line)}"
        return f"*** Begin Patch\n*** Update File: {self.path}\n{hunk}\n*** End Patch"


@dataclass(frozen=True, kw_only=True)
class Project:
    """`fetch` and `install` are bash, run in the project's folder with install.sh's functions."""

    name: str
    about: str
    """For the table. Says so where `test` runs a part of the suite."""
    folder: str = ""
    """Its folder's name, where that is not `name`."""
    fetch: str = ""
    files: dict[str, str] = field(default_factory=dict)
    """Added after `fetch`. The result is the first commit."""
    ignore: str = ""
    """Patterns to add to .gitignore, with spaces between."""
    install: str = ""
    test: str
    counts: str = PYTEST_COUNTS
    """A pattern for `grep -oE` that picks the suite's own counts out of its output."""
    edit: Edit
    """Makes `test` fail."""
