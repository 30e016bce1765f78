"""How many files a running delegate has changed so far."""

import trio

from cic.base.paths import is_within
from cic.base.processes import run_guarded
from cic.git.command import split
from cic.runs.delegate.edits import Baseline
from cic.runs.work import Site
from cic.scratch.checkout import Scratch


async def count_edits(site: Site, scratch: Scratch) -> int:
    """An estimate for display. It only reads, so Codex can work meanwhile."""
    baseline = Baseline.load(site.folder)
    if not baseline:
        return 0
    git = scratch.view(baseline.shadow(site.folder, site.settings)).git
    argv = git.argv("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    changed = b""
    # Guarded, because git would wait for ever on a .gitignore that is a FIFO.
    with trio.move_on_after(git.timeout):
        changed = (await run_guarded(argv, env=git.env, cwd=git.cwd)).stdout
    is_lent = is_within(map(bytes.fromhex, baseline.dependencies))
    return len({path for path in split(changed) if not is_lent(path)})
