"""Letting jobs follow their repository to the place from which they are asked for."""

import contextlib
from pathlib import Path

from cic.base.tasks import in_thread
from cic.contract.errors import Failure
from cic.jobs.baseline import Baseline
from cic.jobs.moves import (
    choose_checkout,
    is_astray,
    move_job,
    repository_at,
    shares_history,
    shares_objects,
)
from cic.store.records import Record
from cic.store.store import Store
from cic.tools.call import Call, own_folder


def default_folder(call: Call) -> Path:
    return call.roots[0] if call.roots else Path(own_folder() or "/")


def stored_delegates(store: Store) -> list[Record]:
    records = []
    for folder in store.folders():
        with contextlib.suppress(Failure):
            records.append(folder.read_record())
    return [record for record in records if record.kind == "codex_delegate"]


async def follow_move(call: Call, job_id: str, named: str | None = None) -> None:
    """If the job's checkout is gone, look for its repository in `named` or the caller's folder."""
    store, settings = call.services.store, call.services.settings
    with contextlib.suppress(Failure):  # Whatever uses the job next says what is wrong.
        record = store.find(job_id).read_record()
        if not is_astray(record):
            return
        here = Path(call.resolve_workspace(named).cwd) if named else default_folder(call)
        job = store.folder(record.best or record.job_id)
        if baseline := Baseline.load(job):
            found = await choose_checkout(job, baseline, settings, here, is_named=bool(named))
            for each in (record.job_id, *record.attempts):
                move_job(store.folder(each), found)


async def adopt_strays(call: Call, here: Path) -> None:
    """Move to `here` its repository's delegates whose checkout is gone."""
    store = call.services.store
    strays = await in_thread(lambda: [*filter(is_astray, stored_delegates(store))])
    if strays and (repository := await repository_at(here, call.services.settings)):
        for record in strays:
            job = store.folder(record.best or record.job_id)
            with contextlib.suppress(Failure):
                if shares_objects(job, repository) or await shares_history(job, repository):
                    move_job(store.folder(record.job_id), repository)


def followed_folder(record: Record) -> str | None:
    """Give a follow-up's workspace. A job with no edits goes on in the caller's if it must."""
    places = (record.meta.cwd, record.project)
    if place := next(filter(lambda at: Path(at).is_dir(), places), None):
        return place
    if record.has_edits or record.edits_stranded or record.edits_from:
        message = f"{record.project} is gone. Give the repository's new place as workspace_root."
        raise Failure("invalid_workspace_root", message, field="workspace_root")
    return None
