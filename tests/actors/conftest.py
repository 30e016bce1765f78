import pytest
import trio

from tests.support.studio import Studio


@pytest.fixture
async def studio(nursery, tmp_path, monkeypatch):
    """`studio(**settings)` starts a server. The test itself must ask for `autojump_clock`."""

    async def inline(function, *arguments):  # The clock would jump while a real thread worked.
        await trio.lowlevel.checkpoint()
        return function(*arguments)

    monkeypatch.setattr(trio.to_thread, "run_sync", inline)
    started = []

    def start(**settings):
        started.append(Studio(tmp_path.resolve(), **settings))
        nursery.start_soon(started[-1].run)
        return started[-1]

    yield start
    for server in started:
        await server.close()
