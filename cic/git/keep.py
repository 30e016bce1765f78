"""Holding a job's own copy of what its edits need, so that the user's git may prune anything."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cic.base.files import remove
from cic.base.tasks import in_thread
from cic.git.command import Git, split
from cic.git.index import GITLINK, tree_changes
from cic.git.shadow import Shadow

# Two tree ids: before and after.
Span = tuple[str, str]


async def keep(shadow: Shadow, spans: Sequence[Span]) -> None:
    """Pack what merging each span reads and the shadow only borrows.

    Git writes no object that the user's store has, even one that is only waiting for a gc.
    """
    needed = await _needed(shadow.git, spans)
    borrowed = (oid for oid in needed if not (shadow.objects / oid[:2] / oid[2:]).exists())
    await _pack(shadow, await in_thread(list, borrowed))


async def copy_to(shadow: Shadow, spans: Sequence[Span], objects: Path) -> None:
    """Make a new object folder with what merging each span reads."""
    (objects / "pack").mkdir(parents=True)
    await _pack(shadow, await _needed(shadow.git, spans), objects)


async def keep_only(shadow: Shadow, spans: Sequence[Span], more: set[str]) -> None:
    """As `keep`, then delete every other object but those in `more`."""
    # The pack is all that will be left of the edits, so it must reach the disk first.
    git = shadow.git.with_env(GIT_CONFIG_PARAMETERS="'core.fsync=pack,pack-metadata'")
    name = await _pack(replace(shadow, git=git), await _needed(git, spans) | more)

    def delete_the_rest() -> None:
        for path in (*shadow.objects.glob("??"), *shadow.objects.glob("pack/*")):
            if path.stem != f"pack-{name}":
                remove(path)

    await in_thread(delete_the_rest)


async def _needed(git: Git, spans: Sequence[Span]) -> set[str]:
    """List both trees of each span with all their folders, and the files that differ."""
    oids = {tree.encode() for span in spans for tree in span}
    for before in {before for before, _ in spans}:
        folders = split(await git("ls-tree", "-r", "-d", "-z", before))
        oids |= {line.split(maxsplit=3)[2] for line in folders if not line.startswith(GITLINK)}
    for span in set(spans):
        for change in await tree_changes(git, *span, "-t"):
            sides = (change.old, change.new)
            oids |= {side.oid for side in sides if side.or_none() and side.mode != GITLINK}
    return {oid.decode() for oid in oids}


async def _pack(shadow: Shadow, oids: Iterable[str], objects: Path | None = None) -> str:
    if not (lines := "".join(f"{oid}\n" for oid in oids).encode()):
        return ""
    target = str((objects or shadow.objects) / "pack/pack")
    return await shadow.git.line("pack-objects", "-q", "--window=0", target, stdin=lines)
