"""Handlers that act on a job's patch: apply, undo and discard."""

import contextlib
import os
import re
from pathlib import Path

import trio

from cic.actors.dispatch import GetJob
from cic.base.paths import holds, shown
from cic.base.tasks import in_thread
from cic.contract.errors import Failure
from cic.contract.requests import ApplyOptions, ApplyRequest, ApplyWords
from cic.contract.results import Applied
from cic.jobs.baseline import Baseline
from cic.jobs.ledger import read_ledger, read_unfinished
from cic.jobs.moves import choose_checkout, repository_at, shares_objects
from cic.runs.delegate.apply import applier
from cic.runs.delegate.messages import commit_message, warnings_on
from cic.store.folder import JobFolder, not_found
from cic.store.patch_state import is_pending, mark_settled, patch_state
from cic.store.records import Record
from cic.store.store import Store
from cic.tools.call import Call
from cic.tools.jobs import require_ended
from cic.tools.moved import adopt_strays, default_folder, follow_move


async def apply(call: Call, request: ApplyRequest) -> Applied:
    call.meta = call.meta.replace(tier="apply", sandbox="workspace-write")
    store = call.services.store
    if request.discard:
        if request.paths or request.branch or request.undo:
            message = "discard takes no paths, branch or undo."
            raise Failure("invalid_arguments", message, field="discard")
        return await _discard(call, store.find(request.job_id))
    named = request.workspace_root
    if named and not os.path.lexists(named) and _is_old_place(store.find(request.job_id), named):
        named = None  # An `apply_command` from before the repository moved.
    record = await _ended(call, request.job_id, named)
    record = await _ended(call, record.best, named) if record.best else record
    job, call.meta = store.folder(record.job_id), call.meta.replace(job_id=record.job_id)
    baseline = Baseline.load(job)
    if record.edits_stranded:
        message = "That job's edits are not stored yet. Its result says why, and where they are."
        raise Failure("no_patch", message, field="job_id")
    if not (baseline and baseline.has_patch):
        message = " ".join(["That job has no patch.", *warnings_on(job)])
        raise Failure("no_patch", message, field="job_id")
    root, prefix = await _target(call, job, baseline, named)
    paths, notes = request.paths or (), [] if request.undo else warnings_on(job)
    async with call.temporary_env() as env, applier(job, baseline, env, root, prefix) as patch:
        if request.undo:
            done = await patch.undo(paths, request.branch)
        elif request.branch:
            done = await patch.commit(request.branch, commit_message(store, record), paths)
        else:
            done = await patch.apply(paths)
        with trio.CancelScope(shield=True):
            pending = await patch.update_marks()
            _settle_rivals(store, record)
    return Applied(
        job_id=job.job_id,
        root=str(root),
        files=[shown(path) for path in sorted(done.files)],
        already_applied=not (done.files or request.undo),
        undone=request.undo,
        branch=done.branch,
        commit=done.commit,
        state=patch_state(job),
        pending=[shown(path) for path in sorted(pending)],
        notes=notes + done.notes,
    )


def _is_old_place(job: JobFolder, path: str) -> bool:
    baseline = Baseline.load(job)
    return bool(baseline and path in (baseline.root, *baseline.earlier_roots))


async def _ended(call: Call, job_id: str, named: str | None) -> Record:
    await follow_move(call, job_id, named)
    view = await call.services.jobs.ask(GetJob(job_id, for_its_patch=True))
    require_ended(view)
    return view.record


async def _target(
    call: Call, job: JobFolder, baseline: Baseline, named: str | None
) -> tuple[Path, str]:
    """Give the checkout to change, and the folder in it from which paths start.

    A client's folder need not be where Claude works, so a job in one of its worktrees stays there.
    """
    settings, own = call.services.settings, Path(baseline.root)
    here = Path(call.resolve_workspace(named).cwd) if named else default_folder(call)

    def is_open(root: Path) -> bool:
        return not call.roots or any(holds(root, at) or holds(at, root) for at in call.roots)

    if call.roots is not None and not named and is_open(own) and own.is_dir():
        here = own
    chosen = await choose_checkout(job, baseline, settings, here, is_named=bool(named))
    if not is_open(chosen.root):
        call.resolve_workspace(str(chosen.root))
    call.meta = call.meta.replace(cwd=str(chosen.root))
    return chosen.root, chosen.prefix if call.roots is None else ""


def _settle_rivals(store: Store, record: Record) -> None:
    """Settle the other attempts, also those of an earlier round whose edits the patch holds."""
    job_id, rivals = record.job_id, [*record.rivals]
    with contextlib.suppress(Failure):  # An earlier round may have been evicted.
        while record.edits_from and store.folder(record.edits_from).has("replaced"):
            record = store.folder(record.edits_from).read_record()
            rivals += record.rivals
    is_applied = patch_state(store.folder(job_id)) in ("applied", "partly_applied")
    for rival in map(store.folder, rivals):
        if is_applied:
            mark_settled(rival, job_id)
        elif rival.marked_by("settled") == job_id:
            rival.unmark("settled")


async def _discard(call: Call, job: JobFolder) -> Applied:
    """Delete a job with its attempts. A patch that it had replaced is pending again."""
    store, folders, root = call.services.store, [job], ""
    try:
        view = await call.services.jobs.ask(GetJob(job.job_id, for_its_patch=True))
    except Failure as failure:
        if failure.error.code != "job_damaged" or job.is_from_another_release():
            raise
        if job.is_locked():
            raise failure.adding("It is still running: cancel it first.") from None
    else:
        require_ended(view)
        folders += map(store.folder, view.record.attempts)
        root = view.record.project
    for folder in folders:
        with contextlib.suppress(Failure):
            _hand_back(store, folder)
    for folder in folders:
        with contextlib.suppress(FileNotFoundError):
            if not await in_thread(store.delete_if_free, folder):  # It goes at the next cleanup.
                folder.mark("discarded")
                folder.mark("consumed")
    return Applied(job_id=job.job_id, root=root, files=[], already_applied=False, state="discarded")


def _hand_back(store: Store, folder: JobFolder) -> None:
    earlier_id = folder.read_record().edits_from
    earlier = store.folder(earlier_id) if earlier_id else None
    if earlier and earlier.marked_by("replaced") == folder.job_id and not folder.has("applied"):
        if later := folder.marked_by("replaced"):
            earlier.mark("replaced", later)
        else:
            earlier.unmark("replaced")


async def apply_words(call: Call, request: ApplyWords) -> Applied:
    """Handle `cic apply [JOB] [PATHS]`. A first word that could be either is refused."""
    store, words, job_id = call.services.store, request.words, None
    here = Path(request.workspace_root or default_folder(call))
    if words and re.fullmatch("[0-9a-f]{1,32}", first := words[0].strip().lower()):
        is_job = any(folder.job_id.startswith(first) for folder in store.folders())
        is_path = os.path.lexists(here / words[0])
        if is_job and is_path and len(first) < 32:
            message = f"{first} is both a job and a file. Write ./{first}, or more of the id."
            raise Failure("invalid_arguments", message, field="job_id")
        if is_job:
            job_id, words = first, words[1:]
        elif not is_path and (len(first) >= 8 or not first.isalpha()):
            raise not_found()
    options = request.model_dump(include={*ApplyOptions.model_fields})
    job_id = job_id or await _latest(call, request)
    return await apply(call, ApplyRequest(job_id=job_id, paths=words, **options))


async def _latest(call: Call, request: ApplyWords) -> str:
    """Choose this repository's newest pending patch, or for an undo, the one applied last."""
    store, here = call.services.store, Path(call.resolve_workspace(request.workspace_root).cwd)
    repository = await repository_at(here, call.services.settings)
    records = await in_thread(store.records)
    adopted = await adopt_strays(call, here, records)
    times: dict[str, tuple[bool, float]] = {}
    patchless: list[float] = []  # When each delegate started that made no patch.
    for record in records:
        job = store.folder(record.patch_job_id)
        if not repository or record.state == "running":
            continue
        if request.undo:
            ledger = read_ledger(job) + read_unfinished(job)
            made = [one for one in ledger if one.root == str(repository.root)]
            made = [one for one in made if request.branch in (None, one.branch)]
            times |= {job.job_id: (True, float(made[-1].folder.name))} if made else {}
        elif (is_pending(job) or record.edits_stranded) and not record.attempt_of:
            is_here = record.project == str(repository.root) or record.job_id in adopted
            if is_here or shares_objects(job, repository):
                times[job.job_id] = (is_here, record.started_at)
        elif record.meta.tier == "propose" and patch_state(job) == "none" and not record.attempt_of:
            patchless += [record.started_at] * (record.project == str(repository.root))
    if not times:
        lack = "cic has applied no patch" if request.undo else "No patch is pending"
        raise Failure("no_patch", f"{lack} in {here}.", field="job_id")
    job_id = max(times, key=times.__getitem__)
    if not request.undo:
        _require_id_if_in_doubt(
            store.folder(job_id), is_outdated=times[job_id][1] < max(patchless, default=0)
        )
    return job_id


def _require_id_if_in_doubt(job: JobFolder, *, is_outdated: bool) -> None:
    """Ask for the id of a patch that `cic watch && cic apply` cannot have meant."""
    doubt = "The newest delegate made no patch." if is_outdated else ""
    with contextlib.suppress(Failure):  # The apply itself reports a damaged job.
        if (check := job.read_result().verification) and not check.passed:
            doubt = doubt or "The newest pending patch has not passed verify."
    if doubt:
        advice = f"`cic apply {job.job_id[:8]}` applies the pending one all the same."
        raise Failure("no_patch", f"Nothing was changed. {doubt} {advice}", field="job_id")
