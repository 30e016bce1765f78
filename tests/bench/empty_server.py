"""The floor for start-up, latency and memory: an `mcp` server under trio that does nothing."""

import mcp_types as types
import trio
from mcp.server import Server
from mcp.server.stdio import stdio_server


async def list_tools(context, params):
    return types.ListToolsResult(tools=[])


async def call_tool(context, params):
    return types.CallToolResult(content=[], structured_content={"ok": True})


async def main():
    server = Server("empty", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    trio.run(main)
