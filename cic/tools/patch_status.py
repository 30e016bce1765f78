"""A stored patch as it stands when it is asked for."""

import contextlib

from cic.contract.common import Patch
from cic.contract.errors import Failure
from cic.jobs.apply_command import apply_command
from cic.jobs.baseline import Baseline
from cic.jobs.edits import is_untouched_since
from cic.jobs.moves import own_checkout
from cic.runs.delegate.apply import applier
from cic.store.patch_state import patch_state
from cic.store.records import Record
from cic.tools.call import Call


async def current_patch(call: Call, record: Record, patch: Patch) -> Patch:
    """Say what has become of a stored patch, and whether it would apply to the files now."""
    settings, job = call.services.settings, call.services.store.folder(record.patch_job_id)
    state, baseline = patch_state(job), Baseline.load(job)
    if not (baseline and baseline.has_patch):
        return patch.replace(state=state, applies_cleanly=False)
    applies = is_untouched = await is_untouched_since(job, baseline, settings)
    if not is_untouched:
        with contextlib.suppress(Failure, OSError):  # The store may be read-only.
            if state != "applied" and (own := await own_checkout(baseline, settings)):
                async with call.temporary_env() as env, applier(job, baseline, env, own.root) as it:
                    applies = await it.would_apply()
    # A stored `git apply` stays for as long as it works.
    if not (is_untouched and patch.apply_command.startswith("git ")):
        patch = patch.replace(apply_command=apply_command(job.job_id, baseline.root, settings))
    return patch.replace(state=state, applies_cleanly=applies or state == "applied")
