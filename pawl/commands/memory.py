"""The agent's memory."""

import typer

app = typer.Typer()
