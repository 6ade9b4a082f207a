"""Calling a tool: Pawl's built-in ones, and the harness's own in a sandbox."""
