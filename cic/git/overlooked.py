"""Uncommitted work that a snapshot of the working tree does not hold."""

import os
import re
from collections.abc import Sequence

from cic.base.paths import under
from cic.base.tasks import in_thread
from cic.git import index
from cic.git.command import split
from cic.git.index import Entry
from cic.git.shadow import Shadow

# In `ls-files -v`: assume-unchanged (h), skip-worktree (S), or both (s).
_FLAGGED = re.compile(rb"\0([hsS]) (\d+) (\w+) 0\t([^\0]+)")


async def staged_paths(shadow: Shadow, head: str, pathspecs: Sequence[str]) -> list[bytes]:
    """Where the index differs from HEAD. Ask before a snapshot rewrites the shadow's index."""
    options = ("--cached", "--name-only", "-z", "--ita-invisible-in-index", "--diff-filter=u")
    return split(await shadow.git("diff-index", *options, head, "--", *pathspecs))


async def flagged_edits(shadow: Shadow, pathspecs: Sequence[str]) -> list[bytes]:
    """Edited files that git was told not to look at. Clears those flags in the shadow's index."""
    listing = await shadow.git("ls-files", "-z", "--stage", "-v", "--", *pathspecs)

    def select() -> dict[bytes, Entry]:
        return {
            path: Entry(path, mode, oid)
            for tag, mode, oid, path in _FLAGGED.findall(b"\0" + listing)
            # A sparse checkout's absent files are not deletions.
            if tag == b"h" or os.path.lexists(under(shadow.root, path))
        }

    flagged = await in_thread(select)
    if not flagged:
        return []
    await index.set_entries(shadow.git, flagged.values())
    await shadow.git("update-index", "-q", "--ignore-submodules", "--refresh")
    changes = await index.changed_on_disk(shadow.git, pathspecs)
    return [change.path for change in changes if change.path in flagged]
