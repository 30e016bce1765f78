"""What MCP handlers take and return."""

from typing import Any

import orjson
from mcp.server import ServerRequestContext

from cic.contract.budget import Envelope

Context = ServerRequestContext[Any]


def tool_result(envelope: Envelope) -> dict[str, Any]:
    """The text block holds all of it: for an error, that is all the host shows."""
    return {
        "resultType": "complete",
        "content": [{"type": "text", "text": orjson.dumps(envelope).decode()}],
        "structuredContent": envelope,
        "isError": not envelope["ok"],
    }
