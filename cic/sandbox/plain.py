"""`plain` mode: the copy lies at a path of its own, and the user's source is unreadable."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from cic.base.files import remove
from cic.base.paths import holds, outermost, real, under
from cic.codex.pins import Access
from cic.git.files import can_be_folder
from cic.sandbox import reach as platform
from cic.sandbox.layout import Layout
from cic.sandbox.reach import Reach
from cic.sandbox.request import SandboxRequest
from cic.scratch.checkout import Scratch
from cic.scratch.fill import Copy
from cic.scratch.git_dir import borrow
from cic.scratch.start import FolderStart, Start
from cic.scratch.variables import scratch_variables


def plain_layout(
    request: SandboxRequest, copy: Copy, reach: Reach, env: Mapping[str, str]
) -> Layout:
    scratch, start = request.scratch, request.start
    root = start.root if copy.is_live else scratch.tree
    cwd = start.cwd if copy.is_live else working_folder(scratch, start)
    # In /tmp, because a unix socket's path holds about 100 bytes.
    temp = real(tempfile.mkdtemp(prefix="cic-", dir="/tmp"))
    scratch.temp.symlink_to(temp)
    scratch.cache.mkdir(exist_ok=True)

    above = (folder / "node_modules" for folder in start.root.parents)
    remove(scratch.path / "node_modules")
    if modules := next(filter(Path.is_dir, above), None):  # Node looks for packages in there too.
        (scratch.path / "node_modules").symlink_to(modules)
    lent = [real(under(start.root, path)) for path in copy.large]
    readable = [*reach.readable, *reach.caches, *reach.objects, *lent, *reach.listed.for_codex]
    writable = [temp, scratch.cache, *([scratch.git_dir] if isinstance(start, Start) else [])]
    if not request.can_edit:
        writable += [under(root, path) for path in copy.writable]
    elif platform.HAS_ALLOW_LIST:  # There each is a mount point, which no command can replace.
        writable += [root / name for name in copy.codex_folders]
    access: dict[Path, Access] = {}
    if platform.HAS_ALLOW_LIST:
        aliases = [at for at in reach.aliases if not _leads_to_hidden(at, reach)]
        aliases += [scratch.path / "node_modules"] if modules else []
        access |= dict.fromkeys(outermost([*readable, *aliases]), "read")
    access[root] = "write" if request.can_edit else "read"
    access |= dict.fromkeys(writable, "write")

    variables = scratch_variables(env, start.root, root, scratch.cache)
    if isinstance(start, Start):
        borrow(scratch, reach.objects, Path)
        if copy.is_live:
            variables |= {"GIT_DIR": str(scratch.git_dir), "GIT_WORK_TREE": str(root)}
    return Layout(root, cwd, temp, access, reach.hidden, variables, start_in=cwd)


def _leads_to_hidden(alias: Path, reach: Reach) -> bool:
    """Say whether a link's target has denials, which it would lack when mounted at the link."""
    return any(holds(real(alias), path) for path in reach.hidden)


def working_folder(scratch: Scratch, start: FolderStart) -> Path:
    """Make the user's current folder in the copy, or give its root if a link or file is there."""
    cwd = scratch.tree / start.cwd.relative_to(start.root)
    if not can_be_folder(cwd):
        return scratch.tree
    cwd.mkdir(parents=True, exist_ok=True)
    return cwd
