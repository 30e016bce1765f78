"""Serving MCP on stdio for as long as the host is there."""

import contextlib
import logging
import os
from collections.abc import AsyncIterator
from typing import Any, cast

import trio
from mcp.server.stdio import stdio_server

from cic.actors.services import Services
from cic.base.lines import LineSplitter
from cic.config import Configuration
from cic.server.protocol import make_server

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 64 * 2**20


class _Pipes:
    """Stdin and stdout for the SDK's transport. Its own use threads, which cannot be cancelled."""

    def __init__(self, serving: trio.CancelScope) -> None:
        self._serving = serving
        self._input = trio.lowlevel.FdStream(os.dup(0))
        self._output = trio.lowlevel.FdStream(os.dup(1))
        os.dup2(2, 1)  # From here on, a stray print cannot reach the protocol.

    async def __aiter__(self) -> AsyncIterator[str]:
        lines = LineSplitter(MAX_REQUEST_BYTES)
        with contextlib.suppress(trio.BrokenResourceError):
            async for chunk in self._input:
                for line in lines.feed(bytes(chunk)):
                    if line.strip():
                        yield line.decode(errors="replace")
        log.info("shutting down: stdin ended")

    async def write(self, text: str) -> None:
        try:
            await self._output.send_all(text.encode())
        except trio.BrokenResourceError:
            log.info("shutting down: stdout is a broken pipe")
            self._serving.cancel()

    async def flush(self) -> None:
        """Nothing is buffered."""

    def close(self) -> None:
        # Each restores the blocking mode that it found, and on a terminal they share one.
        self._output.close()
        self._input.close()


async def serve(services: Services, configuration: Configuration) -> None:
    server = make_server(services, configuration)
    with trio.CancelScope() as serving, contextlib.closing(_Pipes(serving)) as pipes:
        async with stdio_server(cast(Any, pipes), cast(Any, pipes)) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())
