"""The MCP front end: protocol, tasks and stdio."""
