import trio

from cic.codex.build import query
from tests.support.faults import linux_only
from tests.support.world import until


@linux_only
async def test_a_cancelled_query_leaves_no_helper_in_a_session_of_its_own(world):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: query("sh", "-c", "setsid sleep 984 & wait", env=world.env))
        await trio.to_thread.run_sync(until, lambda: "sleep 984 " in world.processes().values())
        nursery.cancel_scope.cancel()

    until(lambda: not world.processes(), 10)
