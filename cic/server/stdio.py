"""Serving MCP on stdio for as long as the host is there."""

import contextlib
import logging
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, cast

import mcp_types as types
import orjson
import trio
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from cic.actors.services import Services
from cic.base.lines import LineSplitter
from cic.config import Configuration
from cic.server.protocol import make_server

log = logging.getLogger(__name__)

MAX_REQUEST_BYTES = 64 * 2**20

# Clients put a request's id before its params or after them, beside other short members.
_EDGE_BYTES = 1024
_ID = rb'\s*"id"\s*:\s*(-?\d{1,18}|"(?:[^"\\]|\\.)*")\s*'
_MEMBER = rb'\s*"\w+"\s*:\s*"[^"\\]*"\s*'
_ID_AT_START = re.compile(rb"\s*\{(?:%s,)*%s," % (_MEMBER, _ID))
_ID_AT_END = re.compile(rb",%s(?:,%s)*\}\s*$" % (_ID, _MEMBER))


def _refusal(line: bytes) -> SessionMessage | None:
    """Answer a line that the SDK would drop in silence, leaving its caller to wait for ever."""
    if len(line) > MAX_REQUEST_BYTES:
        text = f"The request is past {MAX_REQUEST_BYTES} bytes. Name files instead of pasting them."
        return _error(line, types.INVALID_REQUEST, text)
    try:
        types.jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
    except ValidationError as rejection:
        if rejection.errors()[0]["type"] == "json_invalid":
            return _error(line, types.PARSE_ERROR, "The request is not valid JSON.")
        return _error(line, types.INVALID_REQUEST, "The request is not a JSON-RPC 2.0 message.")
    return None


def _error(line: bytes, code: int, message: str) -> SessionMessage:
    request_id = None
    if found := _ID_AT_START.match(line[:_EDGE_BYTES]) or _ID_AT_END.search(line[-_EDGE_BYTES:]):
        with contextlib.suppress(ValueError):
            request_id = orjson.loads(found[1])
    error = types.ErrorData(code=code, message=message)
    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error))


class _Pipes:
    """Stdin and stdout for the SDK's transport. Its own use threads, which cannot be cancelled."""

    reply: Callable[[SessionMessage], Awaitable[None]]

    def __init__(self, serving: trio.CancelScope) -> None:
        self._serving = serving
        self._input = trio.lowlevel.FdStream(os.dup(0))
        self._output = trio.lowlevel.FdStream(os.dup(1))
        os.dup2(2, 1)  # From here on, a stray print cannot reach the protocol.

    async def __aiter__(self) -> AsyncIterator[str]:
        lines = LineSplitter(MAX_REQUEST_BYTES, tail=_EDGE_BYTES)
        with contextlib.suppress(trio.BrokenResourceError):
            async for chunk in self._input:
                for line in lines.feed(bytes(chunk)):
                    if not line.strip():
                        continue
                    if refusal := _refusal(line):
                        await self.reply(refusal)
                    else:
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
            pipes.reply = outgoing.send
            await server.run(incoming, outgoing, server.create_initialization_options())
