"""An envelope as an MCP tool result."""

from typing import Any

import orjson

from cic.contract.budget import Envelope


def tool_result(envelope: Envelope) -> dict[str, Any]:
    """The text block holds all of it: for an error, that is all the host shows."""
    return {
        "resultType": "complete",
        "content": [{"type": "text", "text": orjson.dumps(envelope).decode()}],
        "structuredContent": envelope,
        "isError": not envelope["ok"],
    }
