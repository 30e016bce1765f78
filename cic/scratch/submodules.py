"""Gives each submodule in the copy a git directory, for builds that ask git for its version."""

import os
from functools import partial
from pathlib import Path

import trio

from cic.base.paths import under
from cic.base.tasks import in_thread, together
from cic.git.files import can_be_folder, is_folder
from cic.git.repository import Repository
from cic.scratch.checkout import Scratch
from cic.scratch.git_dir import lay_out_for_codex, list_refs
from cic.scratch.start import Start

_AT_ONCE = 8


async def add_submodules(scratch: Scratch, start: Start, git_dir: Path) -> None:
    """Call it once the copy's git directory is made. Commands see that at `git_dir`."""
    limiter = trio.CapacityLimiter(_AT_ONCE)

    async def add(name: str, folder: Path, repository: Repository) -> None:
        if not (can_be_folder(folder) and is_folder(folder)):
            return
        async with limiter:
            own = scratch.git_dir / name
            await in_thread(_lay_out, own, repository, await list_refs(repository))
            git = start.shadow.git.with_env(GIT_INDEX_FILE=own / "index")
            await git("read-tree", repository.head or repository.empty_tree)
            (folder / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(git_dir / name))

    submodules = enumerate(start.snapshot.submodules.items())
    await together(
        *(
            partial(add, f"modules/{number}", under(scratch.tree, path), repository)
            for number, (path, repository) in submodules
        )
    )


def _lay_out(path: Path, repository: Repository, refs: bytes) -> None:
    lay_out_for_codex(path, repository, refs)
    (path / "objects/info/alternates").write_text("../../../objects\n")
    # No stash or commit can be made there, where the patch would miss it.
    (path / "objects").chmod(0o555)
