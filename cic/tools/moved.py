"""Letting jobs follow their repository to the place from which they are asked for."""

import contextlib
from pathlib import Path

from cic.base.tasks import in_thread
from cic.contract.errors import Failure
from cic.git import index
from cic.jobs.baseline import Baseline
from cic.jobs.moves import (
    choose_checkout,
    is_astray,
    move_job,
    repository_at,
    shares_objects,
    starting_head,
)
from cic.store.records import Record
from cic.tools.call import Call, own_folder


def default_folder(call: Call) -> Path:
    return call.roots[0] if call.roots else Path(own_folder() or "/")


async def follow_move(call: Call, job_id: str, named: str | None = None) -> None:
    """If the job's checkout is gone, look for its repository in `named` or the caller's folder."""
    store, settings = call.services.store, call.services.settings
    with contextlib.suppress(Failure):  # Whatever uses the job next says what is wrong.
        record = store.find(job_id).read_record()
        if not is_astray(record):
            return
        here = Path(call.resolve_workspace(named).cwd) if named else default_folder(call)
        ids = [*filter(None, (record.best, record.job_id, *record.attempts, record.edits_from))]
        for job in map(store.folder, ids):
            if baseline := Baseline.load(job):
                found = await choose_checkout(job, baseline, settings, here, is_named=bool(named))
                for each in ids:
                    move_job(store.folder(each), found)
                return


async def adopt_strays(call: Call, here: Path, records: list[Record]) -> set[str]:
    """Move to `here` the jobs of each checkout that is gone, if a delegate shows it was its.

    Returns their ids, since their `records` still name the old place.
    """
    store = call.services.store
    strays = await in_thread(lambda: [*filter(is_astray, records)])
    delegates = [one for one in strays if one.kind == "codex_delegate"]
    if not (delegates and (repository := await repository_at(here, call.services.settings))):
        return set()
    heads = {one.job_id: starting_head(store.folder(one.job_id)) for one in delegates}
    known = await index.present(repository.git, filter(None, heads.values()))
    projects = {
        one.project
        for one in delegates
        if heads[one.job_id] in known or shares_objects(store.folder(one.job_id), repository)
    }
    adopted = {one.job_id for one in strays if one.project in projects}
    for job_id in adopted:
        move_job(store.folder(job_id), repository)
    return adopted


def followed_folder(record: Record) -> str | None:
    """Give a follow-up's workspace. A job with no edits goes on in the caller's if it must."""
    places = (record.meta.cwd, record.project)
    if place := next(filter(lambda at: Path(at).is_dir(), places), None):
        return place
    if record.has_edits or record.edits_stranded or record.edits_from:
        message = f"{record.project} is gone. Give the repository's new place as workspace_root."
        raise Failure("invalid_workspace_root", message, field="workspace_root")
    return None
