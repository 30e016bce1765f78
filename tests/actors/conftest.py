import pytest
import trio

from tests.support.mock_clock import MockClockServer


@pytest.fixture
async def mock_clock_server(nursery, tmp_path, monkeypatch):
    """Starts a server with the given settings. The test itself must ask for `autojump_clock`."""

    async def inline(function, *arguments):  # The clock would jump while a real thread worked.
        await trio.lowlevel.checkpoint()
        return function(*arguments)

    monkeypatch.setattr(trio.to_thread, "run_sync", inline)
    started = []

    def start(**settings):
        started.append(MockClockServer(tmp_path.resolve(), **settings))
        nursery.start_soon(started[-1].run)
        return started[-1]

    yield start
    for server in started:
        await server.close()
