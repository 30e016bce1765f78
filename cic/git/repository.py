"""Finding the user's repository and reading its config."""

import hashlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from cic.base.tasks import together
from cic.contract.errors import Failure
from cic.git.command import Git, split

_LOCATE = (
    *("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-dir", "--git-common-dir"),
    *("--show-object-format", "--show-prefix", "--verify", "--quiet", "HEAD"),
)


@dataclass(frozen=True)
class Repository:
    git: Git
    root: Path
    git_dir: Path
    common_dir: Path
    object_format: str
    # The folder that it was found from, relative to `root`.
    prefix: str
    head: str | None
    config: dict[str, str]

    @property
    def empty_tree(self) -> str:
        return hashlib.new(self.object_format, b"tree 0\0").hexdigest()

    @property
    def index(self) -> Path:
        """In a hook of `git commit -a`, the index being committed has another name."""
        named = Path(os.environ.get("GIT_INDEX_FILE", "")).absolute()
        is_ours = named.parent.resolve() == self.git_dir.resolve() and named.is_file()
        return named if is_ours else self.git_dir / "index"

    @property
    def filters(self) -> list[str]:
        """The clean/smudge drivers that the user's git would run."""
        keys = (key for key, command in self.config.items() if command)
        found = (re.fullmatch(r"filter\.(.+)\.(clean|smudge|process)", key) for key in keys)
        return sorted({match[1] for match in found if match})


async def discover(cwd: Path, timeout: float) -> Repository:
    git = Git.at(cwd, timeout)
    located, listed = await together(
        lambda: git.attempt(*_LOCATE), lambda: git.attempt("config", "--list", "-z")
    )
    lines = os.fsdecode(located.stdout).split("\n")[:-1]
    if lines and lines[0].startswith("--"):
        raise Failure("git_unavailable", "This git is too old.")
    if len(lines) != 5 + (located.returncode == 0):
        reason = located.stderr.decode(errors="replace").strip() or "its path has a line break"
        is_absent = re.search("not a git repository|must be run in a work tree", reason)
        code = "not_a_git_repo" if is_absent else "worktree_error"
        raise Failure(code, f"git finds no usable work tree at {cwd}: {reason}")
    root, git_dir, common_dir = map(Path, lines[:3])
    entries = (os.fsdecode(entry).partition("\n") for entry in split(listed.stdout))
    config = {key: value if has_value else "true" for key, has_value, value in entries}
    head = lines[5] if lines[5:] else None
    return Repository(
        replace(git, cwd=root), root, git_dir, common_dir, lines[3], lines[4], head, config
    )
