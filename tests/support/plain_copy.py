"""A filled scratch tree with no codex and no sandbox around it."""

import os

from cic.codex.launch import Launch
from cic.codex.pins import Sandbox
from cic.git.files import can_be_folder
from cic.scratch.checkout import check_out
from cic.scratch.dependencies import lend
from cic.scratch.variables import scratch_variables


async def plain_copy(scratch, start, commit, tree=None):
    await check_out(scratch, start.repository, start.shadow, commit, tree)
    lend(start.root, scratch.tree, start.extras)
    cwd = scratch.tree / start.cwd.relative_to(start.root)
    cwd = cwd if can_be_folder(cwd) else scratch.tree
    cwd.mkdir(parents=True, exist_ok=True)
    variables = scratch_variables(dict(os.environ), start.root, scratch.tree, scratch.temp)
    scratch.ready.touch()
    sandbox = Sandbox(cwd, scratch.tree, scratch.temp, variables=variables)
    return Launch(None, sandbox, {}, {}, (), start.root)
