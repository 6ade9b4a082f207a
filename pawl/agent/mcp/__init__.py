"""Pawl as an MCP client. Only `sessions` may be imported at start-up: the `mcp` package takes a second to load."""


class Expired(Exception):
    """The server no longer knows the session, so it has not run the call."""


class Refused(Exception):
    """The server answered with an error, and its session goes on."""
