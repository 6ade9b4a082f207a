"""MCP servers."""

import typer

app = typer.Typer()
