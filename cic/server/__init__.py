"""The tool table and its MCP front end."""
