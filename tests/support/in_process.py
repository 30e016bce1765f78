"""The supervisor inside the test process: the server's tools without its second of start-up."""

import os
import queue
import threading

import orjson
import trio

from cic.actors.job import Shutdown
from cic.actors.services import Services
from cic.actors.supervisor import supervise
from cic.config import Configuration
from cic.store.store import Store
from cic.tools.call import Call
from cic.tools.table import TOOLS, call_tool


class InProcessServer:
    """Has Driver's `call`. Reads os.environ, which the `in_process_server` fixture replaces."""

    def __init__(self, roots):
        self.roots = roots
        self._configuration = Configuration(os.environ)
        settings = self._configuration.settings
        self.services = Services(settings, Store(settings.state_dir))
        started, self._closing = queue.Queue(), trio.Event()

        async def front():
            started.put(trio.lowlevel.current_trio_token())
            await self._closing.wait()
            await self.services.jobs.ask(Shutdown(everything=True))

        self._thread = threading.Thread(target=trio.run, args=(supervise, self.services, front))
        self._thread.start()
        self._token = started.get(timeout=10)

    def call(self, tool, **arguments):
        call = Call(self.services, self._configuration, self.roots)
        envelope = trio.from_thread.run(
            call_tool, TOOLS[tool], call, arguments, trio_token=self._token
        )
        return orjson.loads(orjson.dumps(envelope))

    def close(self):
        if self._thread.is_alive():
            trio.from_thread.run_sync(self._closing.set, trio_token=self._token)
            self._thread.join()
