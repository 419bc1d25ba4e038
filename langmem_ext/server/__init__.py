"""Other ways in: HTTP and MCP."""
