"""Actions that wait for the owner's approval."""

import typer

app = typer.Typer()
