"""Pawl as an MCP client. Only `sessions` may be imported at start-up: the `mcp` package takes a second to load."""
