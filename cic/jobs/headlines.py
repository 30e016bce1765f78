"""A job's headline as of now: how it ended, and what has become of its patch."""

import contextlib

from cic.contract.common import Attempt, PatchState
from cic.contract.errors import Failure
from cic.contract.headline import counted
from cic.store.patch_state import in_words, patch_state
from cic.store.records import Record
from cic.store.store import Store


def state_of_patch(store: Store, record: Record) -> PatchState:
    """Give the state of the job's patch, which after several attempts is the best one's."""
    is_running = record.state == "running"
    return "none" if is_running else patch_state(store.folder(record.patch_job_id))


def with_state(headline: str, state: PatchState) -> str:
    return headline if state == "none" else f"{headline}; {in_words(state)}"


def current_headline(store: Store, record: Record) -> str:
    if record.state == "running":
        changed = record.activity.files_changed
        so_far = f"; {counted(changed, 'file')} so far" if changed else ""
        return f"running ({record.activity.phase}){so_far}"
    headline = record.headline
    if not headline:  # An earlier release stored the job, or it is damaged.
        with contextlib.suppress(Failure):
            headline = store.folder(record.job_id).read_result().headline
    return with_state(headline or f"error ({record.error_code})", state_of_patch(store, record))


def attempts_of(store: Store, record: Record) -> list[Attempt]:
    """List the job's attempts that still exist, in the record's order."""
    attempts = []
    for job_id in record.attempts:
        with contextlib.suppress(Failure):
            headline = current_headline(store, store.folder(job_id).read_record())
            attempts.append(Attempt(job_id=job_id, headline=headline))
    return attempts
