"""What the workspace may reach, and its snapshots."""

import typer

app = typer.Typer()
