"""What a delegate started from and ended with, as tree ids in its own git directory."""

from pathlib import Path
from typing import Self

import orjson
from pydantic import Field

from cic.base.files import write_atomically
from cic.config import Settings
from cic.contract.common import Model
from cic.git.keep import Span
from cic.git.shadow import Shadow
from cic.scratch.history import SideWork
from cic.store.folder import JobFolder


class Baseline(Model):
    root: str
    earlier_roots: list[str] = Field(default_factory=list)
    tree: str
    filters: list[str]
    dependencies: list[str]  # Hex: a name need not be UTF-8.
    # HEAD in Codex's copy, whose tree is `tree`.
    commit: str | None = None
    # In a follow-up: `tree` with the earlier job's edits, which is what Codex was given.
    revises: str | None = None
    # In a follow-up: the commits that hold the earlier job's stashes and branches.
    recreated: list[str] = Field(default_factory=list)
    result: str | None = None
    # False while Codex may have edited on since `result`. Once true, the scratch tree may hold
    # what `verify` wrote, so it is not captured again.
    result_is_final: bool = True
    side_work: list[SideWork] = Field(default_factory=list)
    # The commit of the user's that Codex worked on, if it left `commit`.
    moved_to: str | None = None
    notes: list[str] = Field(default_factory=list)

    @property
    def is_captured(self) -> bool:
        return self.result is not None and self.result_is_final

    @property
    def has_patch(self) -> bool:
        return self.result not in (None, self.tree)

    @property
    def extras(self) -> list[bytes]:
        return [bytes.fromhex(name) for name in self.dependencies]

    @property
    def spans(self) -> list[Span]:
        """List every pair of trees that an apply or a follow-up may merge."""
        ends = filter(None, (self.result, self.revises) if self.has_patch else ())
        return [(self.tree, end) for end in ends] + [(w.before, w.after) for w in self.side_work]

    @classmethod
    def load(cls, folder: JobFolder) -> Self | None:
        try:
            return cls.model_validate(orjson.loads(folder.baseline_path.read_bytes()))
        except OSError, ValueError:
            return None

    def save(self, folder: JobFolder, *, durable: bool = False) -> None:
        write_atomically(folder.baseline_path, self.model_dump_json().encode(), durable=durable)

    def shadow(self, folder: JobFolder, settings: Settings) -> Shadow:
        timeout = settings.git_timeout_seconds
        return Shadow.open(folder.shadow, Path(self.root), timeout, self.filters)

    def objects(self, folder: JobFolder, settings: Settings) -> Shadow:
        """As `shadow`, for work on objects alone, since the user's folder may be gone."""
        return self.shadow(folder, settings).over(folder.path, folder.shadow / "index")
