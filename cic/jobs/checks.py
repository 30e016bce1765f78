"""Running a check in a copy, and finding what it changed there."""

import os
import shutil
from collections.abc import Callable

from cic.base.files import remove
from cic.base.lines import Tail
from cic.base.paths import shown, under
from cic.base.tasks import in_thread
from cic.codex.run import run_command
from cic.contract.common import Verification
from cic.git import index
from cic.git.shadow import Shadow
from cic.jobs.thread import Copy

_OUTPUT_BYTES = 64 * 2**10
_TAIL_CHARS = 4000


async def run_check(copy: Copy, check: Verification, clean: Callable[[str], str]) -> None:
    """Run `check.command`, and fill in its exit code and, even if cancelled, its output."""
    output = Tail(_OUTPUT_BYTES)
    try:
        check.exit_code = await run_command(copy.launch, check.command, output.feed)
    finally:
        check.output_tail = clean(output.text)[-_TAIL_CHARS:]


async def judge(copy: Copy, shadow: Shadow, check: Verification) -> None:
    """Decide whether a check that has ended is a pass: it exited 0, and changed no source."""
    scratch, own_index = copy.scratch, shadow.path / "check.index"
    git, started = scratch.view(shadow, own_index).git, scratch.ready.stat().st_ctime_ns

    def is_touched(path: bytes) -> bool:
        """Rule out what differs from the index for other reasons, such as a Git LFS file."""
        try:
            return os.lstat(under(scratch.tree, path)).st_ctime_ns > started
        except OSError:
            return True

    try:
        await in_thread(shutil.copy2, scratch.index, own_index)
        await git("update-index", "-q", "--refresh")
        changed = [change.path for change in await index.changed_on_disk(git)]
    finally:
        remove(own_index)
    check.changed_files = await in_thread(lambda: [*map(shown, filter(is_touched, changed))])
    check.passed = check.exit_code == 0 and not check.changed_files
