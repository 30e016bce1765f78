"""The tool table and its handlers, for MCP and the command line alike."""
