from tests.faults.soak import Soak
from tests.support.faults import linux_only


@linux_only
def test_random_cancels_and_kills_lose_no_result_and_leave_nothing_behind(world):
    report = Soak(world, seed=1, kill_every=4).run(jobs=8)

    assert sum(report.get(state, 0) for state in ("done", "cancelled", "failed")) == 8
    assert (report["fronts killed"], report["supervisors killed"] >= 1) == (1, True)
    assert report["waits"] >= 1
