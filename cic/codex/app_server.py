"""Asks a short-lived `codex app-server` a few questions. It starts no thread and calls no model."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
import trio

from cic import __version__
from cic.base.lines import LineSplitter, Tail
from cic.base.processes import guarded
from cic.codex import pins
from cic.codex.build import Build, cannot_start

_GRACE = 0.5  # The app server sits out TERM for as long as a request of its own hangs.
_HELLO = {
    "clientInfo": {"name": "cic", "version": __version__},
    "capabilities": {"experimentalApi": True},
}


@dataclass
class Replies:
    # By method. One that failed is in `errors`; one that was never answered is in neither.
    results: dict[str, Any] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    stderr: Tail = field(default_factory=lambda: Tail(2**16))


async def ask_app_server(
    build: Build,
    env: Mapping[str, str],
    requests: Mapping[str, Any],
    seconds: float,
    more_pins: Mapping[str, Any] | None = None,
) -> Replies:
    """Send each method its params. The replies can hold secrets: never log them."""
    flags = pins.config_flags(pins.merged(pins.fixed_pins(build), more_pins or {}))
    argv, replies, cwd = [build.program, "app-server", *flags], Replies(), Path("/")
    with trio.move_on_after(seconds):
        try:
            started = guarded(argv, env=env, cwd=cwd, grace=_GRACE)
            async with started as server, trio.open_nursery() as nursery:
                nursery.start_soon(_drain, server, replies.stderr)
                with contextlib.suppress(ValueError, KeyError, trio.BrokenResourceError):
                    if await _exchange(server, requests, replies):
                        nursery.cancel_scope.cancel()
                nursery.cancel_scope.relative_deadline = _GRACE
        except OSError as error:
            raise cannot_start(error, cwd) from error
    return replies


async def _drain(server: trio.Process, stderr: Tail) -> None:
    assert server.stderr
    async for chunk in server.stderr:
        stderr.feed(bytes(chunk))


async def _exchange(server: trio.Process, requests: Mapping[str, Any], replies: Replies) -> bool:
    """Fill in `replies`, and say whether every request was answered."""

    async def send(**message: Any) -> None:
        assert server.stdin
        await server.stdin.send_all(orjson.dumps(message) + b"\n")

    assert server.stdout
    lines = LineSplitter(2**24)
    await send(id="initialize", method="initialize", params=_HELLO)
    async for chunk in server.stdout:
        for message in map(orjson.loads, lines.feed(bytes(chunk))):
            name = message.get("id")
            if name == "initialize":
                await send(method="initialized")
                for method, params in requests.items():
                    await send(id=method, method=method, params=params)
            elif message.get("method") == "configWarning":
                replies.warnings.append(message["params"]["summary"])
            elif name in requests and "error" in message:
                replies.errors[name] = message["error"]["message"]
            elif name in requests:
                replies.results[name] = message["result"]
        if len(replies.results) + len(replies.errors) == len(requests):
            return True
    return False
