"""Secrets."""

import typer

app = typer.Typer()
