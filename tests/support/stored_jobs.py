"""A workbench's delegate as a finished job of the world's store, for tools and commands to find."""

import time

from cic.config import NO_TTL
from cic.contract.outcome import Outcome
from cic.jobs.state import finished
from cic.store.folder import JobFolder
from cic.store.records import Record
from cic.store.store import Store


def stored_delegate(bench, edit, *, task="Edit.", summary="", days_ago=0, ttl=NO_TTL, **options):
    """Returns the job's id."""
    run, store = bench.delegate(edit, **options), Store(bench.world.state)
    store.prepare()
    folder = JobFolder(run.folder.path.rename(store.jobs / run.folder.job_id))
    meta = run.result.meta.replace(job_id=folder.job_id, tier="propose")
    outcome, now = Outcome(run.result.replace(summary=summary, meta=meta)), time.time()
    record = Record(
        job_id=folder.job_id,
        kind="codex_delegate",
        title=task,
        project=meta.cwd,
        background=True,
        detail="summary",
        meta=meta,
        started_at=now - days_ago * 86_400,
        ttl_seconds=ttl,
    )
    folder.write_spec({"task": task})
    folder.write_result(outcome)
    folder.write_record(finished(record, outcome, record.started_at))
    folder.try_lock().release()
    return folder.job_id
