"""Listing, searching and forking conversations."""

import typer

app = typer.Typer()
