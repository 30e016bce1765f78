"""Gives each submodule in the copy a git directory, for builds that ask git for its version."""

import os
from functools import partial
from pathlib import Path

import trio

from cic.base.paths import is_within, under
from cic.base.tasks import in_thread, together
from cic.git import index
from cic.git.files import can_be_folder, is_folder
from cic.git.index import GITLINK, Entry
from cic.git.repository import Repository
from cic.git.shadow import Shadow
from cic.scratch.checkout import Scratch, starting_commit
from cic.scratch.git_dir import add_unfinished, lay_out_for_codex, list_refs
from cic.scratch.start import Start

_AT_ONCE = 8


async def add_submodules(scratch: Scratch, start: Start, git_dir: Path, commit: str | None) -> None:
    """Call it once the copy's git directory is made. Commands see that at `git_dir`.

    With a `commit`, a submodule that has uncommitted work gets a HEAD that holds it and cannot
    move, so that Codex cannot discard that work.
    """
    limiter, submodules = trio.CapacityLimiter(_AT_ONCE), start.snapshot.submodules
    heads: dict[bytes, str | None] = {}
    is_done = {path: trio.Event() for path in submodules}

    async def find_head(path: bytes, repository: Repository) -> str | None:
        if not commit:
            return repository.head
        inside = [at for at in submodules if at.startswith(path + b"/")]
        for at in inside:
            await is_done[at].wait()
        nested = {at[len(path) + 1 :]: heads[at] for at in inside}
        files = b"%s:%s/" % (commit.encode(), path)
        async with limiter:
            return await _commit_edits(start.shadow, repository, files, nested, scratch.git_dir)

    async def add(name: str, path: bytes) -> None:
        repository, snapshot = submodules[path]
        head = heads[path] = await find_head(path, repository)
        is_done[path].set()
        folder, own = under(scratch.tree, path), scratch.git_dir / name
        if not (can_be_folder(folder) and is_folder(folder)):
            return
        async with limiter:
            await in_thread(_lay_out, own, repository, await list_refs(repository), head)
            git = start.shadow.over(folder, own / "index").git
            await git("read-tree", head or repository.empty_tree)
            if not commit:
                await index.set_entries(git, snapshot.staged)
                await add_unfinished(git, snapshot)
            if head != repository.head:  # A checkout then fails, as it cannot lock the index.
                own.chmod(0o555)
            (folder / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(git_dir / name))

    await together(*(partial(add, f"modules/{n}", path) for n, path in enumerate(submodules)))


async def _commit_edits(
    shadow: Shadow,
    repository: Repository,
    files: bytes,
    nested: dict[bytes, str | None],
    git_dir: Path,
) -> str | None:
    """Commit the tree named `files` on HEAD, with `nested` as submodules, unless it is HEAD's."""
    git, head = shadow.git, repository.head
    found = await git.attempt("rev-parse", "--verify", "--quiet", files)
    if found.returncode:
        return head
    tree = found.stdout.decode().strip()
    changes = await index.tree_changes(git, head or repository.empty_tree, tree)
    is_nested, edits = is_within(nested), []
    recorded = {change.path: change.old.oid for change in changes if change.old.mode == GITLINK}
    for path, oid in nested.items():
        is_direct = not is_nested(os.path.dirname(path))
        if oid and is_direct and oid.encode() != recorded.get(path):
            edits.append(Entry(path, GITLINK, oid.encode()))
    edits += [c.new for c in changes if not (is_nested(c.path) or c.path in recorded)]
    if not edits:
        return head
    commit = await starting_commit(repository, shadow, await index.edited_tree(git, head, edits))
    await shadow.pack([commit], [head] if head else [], into=git_dir / "objects")
    return commit


def _lay_out(path: Path, repository: Repository, refs: bytes, head: str | None) -> None:
    lay_out_for_codex(path, repository, refs)
    if head != repository.head:
        (path / "HEAD").write_text(f"{head}\n")
    (path / "objects/info/alternates").write_text("../../../objects\n")
    # No stash or commit can be made there, where the patch would miss it.
    (path / "objects").chmod(0o555)
