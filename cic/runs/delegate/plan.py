"""What a delegate starts from. The dry run and the delegate both use this."""

import re
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

import trio

from cic.base.paths import is_within, shown
from cic.base.tasks import in_thread, together
from cic.contract.common import Meta, Untracked, Verification
from cic.contract.requests import DelegatePlan
from cic.contract.results import DelegateDryRun, WorktreePlan
from cic.git.command import split
from cic.jobs.checks import judge, run_check
from cic.jobs.env import JobEnv, refuse_oversized
from cic.jobs.thread import Copy
from cic.project_file import NAME, read_project_file
from cic.runs.prompts import delegate_prompt
from cic.scratch.start import Start, freeze_repository
from cic.secrets.redact import sanitize

_SIZED = re.compile(rb"\d+ \w+ \w+ +(\S+)\t([^\0]+)\0")

# Opens a writable copy of the snapshot, to be thrown away.
OpenCopy = Callable[[Start], AbstractAsyncContextManager[Copy]]


async def plan_start(task: str | None, untracked: Untracked | None, env: JobEnv) -> Start:
    refuse_oversized(env.settings, task=task)
    return await freeze_repository(env.cwd, env.folder.shadow, env.settings, untracked)


async def _try_verify(
    command: str, start: Start, env: JobEnv, open_copy: OpenCopy
) -> tuple[Verification, list[str]]:
    """Run the command on the unedited copy, for up to TIMEOUT_SECONDS. Also gives any warnings."""
    check = Verification(command=command)
    async with open_copy(start) as copy:
        with trio.move_on_after(env.settings.timeout_seconds):
            await run_check(copy, check, lambda text: sanitize(copy.launch.in_user_paths(text)))
        await judge(copy, start.shadow, check)
    return check, [*copy.launch.security_warnings]


async def delegate_dry_run(
    request: DelegatePlan, env: JobEnv, meta: Meta, open_copy: OpenCopy | None = None
) -> DelegateDryRun:
    start = await plan_start(request.task, request.untracked, env)
    repository, git, snapshot = start.repository, start.shadow.git, start.snapshot
    head = repository.head or repository.empty_tree

    default = None if request.verify else read_project_file(repository.root).verify_in(env.cwd)
    remarks = ["The repository has no commits yet."] * (not repository.head)
    remarks += [f"A dry run does not try the verify of {NAME} unless it is passed."] * bool(default)

    async def subject() -> str | None:
        if not repository.head:
            return None
        return sanitize(await git.line("rev-list", "-1", "--format=%s", head), 300).split("\n")[-1]

    listing, changed, head_subject = await together(
        lambda: git("ls-tree", "-r", "-l", "-z", snapshot.tree),
        lambda: git.without_index()("diff-tree", "-r", "-z", "--name-only", head, snapshot.tree),
        subject,
    )

    def count() -> WorktreePlan:
        new = set(snapshot.untracked)
        # Not `findall`, which would hold the GIL throughout.
        sizes = [found[1] for found in _SIZED.finditer(listing) if found[2] not in new]
        # Flattening a submodule and dropping sparse paths are not edits.
        is_reshaped = is_within(snapshot.reshaped)
        edited = [p for p in split(changed) if p not in new and not is_reshaped(p)]
        return WorktreePlan(
            head_commit=repository.head,
            head_subject=head_subject,
            tracked_files=len(sizes),
            tracked_bytes=sum(int(size) for size in sizes if size.isdigit()),
            uncommitted_tracked_files=len(edited),
            untracked_files=len(new),
            dependency_dirs=[shown(path) for path in start.dependencies],
            note=" ".join(remarks) or None,
        )

    verify, check = request.verify, None
    if verify and open_copy:
        check, warnings = await _try_verify(verify, start, env, open_copy)
        meta = meta.replace(security_warnings=warnings)
    prompt = delegate_prompt(request.task, (), verify or default)
    return DelegateDryRun(
        verification=check,
        **dict(meta),
        tool="codex_delegate_dry_run",
        prompt_bytes=len(prompt.encode()),
        max_input_bytes=env.settings.max_input_bytes,
        untracked_included=start.untracked,
        left_out=start.left_out,
        worktree_plan=await in_thread(count),
    )
