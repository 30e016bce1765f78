"""A filled scratch tree with no codex and no sandbox around it."""

import os
from pathlib import Path

from cic.codex.launch import Launch
from cic.codex.pins import Sandbox
from cic.sandbox.plain import working_folder
from cic.scratch.fill import fill
from cic.scratch.git_dir import borrow, borrowed_objects
from cic.scratch.variables import scratch_variables


async def plain_copy(scratch, start, commit, tree=None):
    copy = await fill(scratch, start, "plain", commit, tree, can_edit=bool(commit))
    borrow(scratch, borrowed_objects(start), Path)
    cwd = working_folder(scratch, start)
    variables = scratch_variables(os.environ, start.root, scratch.tree, scratch.cache)
    variables |= {"UV_NO_SYNC": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    scratch.temp.mkdir()
    scratch.ready.touch()
    sandbox = Sandbox(cwd, scratch.tree, scratch.temp, variables=variables)
    return Launch(None, sandbox, "plain", start.root, None, None, left_out=copy.omissions)
