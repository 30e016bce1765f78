"""What a run asks of its sandbox."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cic.contract.common import Isolation
from cic.scratch.checkout import Scratch
from cic.scratch.start import FolderStart


@dataclass(frozen=True)
class SandboxRequest:
    scratch: Scratch
    start: FolderStart
    isolation: Isolation
    # The client's folders, which commands may read.
    roots: Sequence[Path] = ()
    # HEAD in a copy that Codex edits. With none, git shows the user's own HEAD and index.
    commit: str | None = None
    # The files to check out, where they are not the commit's, or else the snapshot's.
    tree: str | None = None
    # The request's own words. A virtual environment that they name by path is readable.
    text: str = ""
    # Paths from the working folder, or absolute ones.
    images: Sequence[str] = ()
    # Whether the code is a stranger's, as in a review, where ALLOW_HOSTS does not apply.
    is_foreign: bool = False
    # Whether it is for `verify`, which may write, and sees git as the user will after an apply.
    is_check: bool = False

    @property
    def can_edit(self) -> bool:
        return bool(self.commit) or self.is_check

    @property
    def may_reach_hosts(self) -> bool:
        return self.can_edit and not self.is_foreign
