"""Which jobs the count cap takes."""

from types import SimpleNamespace

import pytest

from cic.store.eviction import to_evict
from cic.store.folder import JobFolder


@pytest.mark.parametrize(
    ("oldest_first", "most", "doomed"),
    [
        ("read read read", 1, [0, 1]),
        ("unread read read", 2, [1]),
        ("unread unread read", 1, [2]),
        # Another survey has deleted these since the records were read.
        ("gone read", 1, []),
        ("read gone gone read", 3, []),
        ("read gone read", 1, [0]),
    ],
)
def test_the_cap_takes_the_oldest_read_results_that_remain(tmp_path, oldest_first, most, doomed):
    jobs, alone = [], {"attempts": [], "attempt_of": None, "best": None}
    for age, state in enumerate(oldest_first.split()):
        folder = JobFolder(tmp_path / str(age))
        if state != "gone":
            folder.path.mkdir()
        if state == "read":
            folder.mark("read")
        ended = {"finished_at": age, "expires_at": None, "project": "p"}
        jobs.append(
            (folder, SimpleNamespace(**ended, has_edits=False, edits_stranded=False, **alone))
        )

    assert [int(folder.job_id) for folder in to_evict(reversed(jobs), most, 0)] == doomed
