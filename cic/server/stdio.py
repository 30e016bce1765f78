"""Serving MCP on stdio for as long as the host is there."""

import contextlib
import logging
import os
import re

import mcp_types as types
import orjson
import trio
from mcp.shared.memory import MessageStream, create_client_server_memory_streams
from mcp.shared.message import SessionMessage
from pydantic import TypeAdapter, ValidationError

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


def _parse(line: bytes) -> types.JSONRPCMessage | types.ErrorData:
    """Read one message, or say why the line is none. Silence would leave its caller waiting."""
    if len(line) > MAX_REQUEST_BYTES:
        text = f"The request is past {MAX_REQUEST_BYTES} bytes. Name files instead of pasting them."
        return types.ErrorData(code=types.INVALID_REQUEST, message=text)
    text = line.decode(errors="replace")
    try:
        message = types.jsonrpc_message_adapter.validate_json(text, by_name=False)
    except ValidationError as rejection:
        if rejection.errors()[0]["type"] == "json_invalid":
            return types.ErrorData(code=types.PARSE_ERROR, message="The request is not valid JSON.")
    else:
        # A request whose id is of the wrong type passes for a notification.
        if (
            not isinstance(message, types.JSONRPCNotification)
            or message.method.startswith("notifications/")
            or "id" not in TypeAdapter(dict).validate_json(text)
        ):
            return message
    text = "The request is not a JSON-RPC 2.0 message."
    return types.ErrorData(code=types.INVALID_REQUEST, message=text)


def _refusal(line: bytes, error: types.ErrorData) -> types.JSONRPCError:
    request_id = None
    if found := _ID_AT_START.match(line[:_EDGE_BYTES]) or _ID_AT_END.search(line[-_EDGE_BYTES:]):
        with contextlib.suppress(ValueError):
            request_id = orjson.loads(found[1])
    return types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error)


class _Pipes:
    """Carries messages on stdio. The SDK's transport uses threads, which cannot be cancelled."""

    def __init__(self, serving: trio.CancelScope) -> None:
        self._serving = serving
        self._input = trio.lowlevel.FdStream(os.dup(0))
        self._output = trio.lowlevel.FdStream(os.dup(1))
        os.dup2(2, 1)  # From here on, a stray print cannot reach the protocol.

    async def read(self, outer: MessageStream, inner: MessageStream) -> None:
        """Pass each message on stdin to the server, and close its stream when stdin ends."""
        lines = LineSplitter(MAX_REQUEST_BYTES, tail=_EDGE_BYTES)
        (_, requests), (_, replies) = outer, inner
        async with requests:
            with contextlib.suppress(trio.BrokenResourceError):
                async for chunk in self._input:
                    for line in filter(bytes.strip, lines.feed(bytes(chunk))):
                        if isinstance(message := _parse(line), types.ErrorData):
                            await replies.send(SessionMessage(_refusal(line, message)))
                        else:
                            await requests.send(SessionMessage(message))
            log.info("shutting down: stdin ended")

    async def write(self, server: MessageStream) -> None:
        """Write each of the server's messages, until it has closed its stream."""
        async for reply in server[0]:
            assert isinstance(reply, SessionMessage)
            text = reply.message.model_dump_json(by_alias=True, exclude_unset=True)
            try:
                await self._output.send_all(f"{text}\n".encode())
            except trio.BrokenResourceError:
                log.info("shutting down: stdout is a broken pipe")
                self._serving.cancel()

    def close(self) -> None:
        # Each restores the blocking mode that it found, and on a terminal they share one.
        self._output.close()
        self._input.close()


async def serve(services: Services, configuration: Configuration) -> None:
    server = make_server(services, configuration)
    with trio.CancelScope() as serving, contextlib.closing(_Pipes(serving)) as pipes:
        async with (
            create_client_server_memory_streams() as (outer, inner),
            trio.open_nursery() as nursery,
        ):
            nursery.start_soon(pipes.read, outer, inner)
            nursery.start_soon(pipes.write, outer)
            await server.run(*inner, server.create_initialization_options())
