"""Scheduled tasks."""

import typer

app = typer.Typer()
