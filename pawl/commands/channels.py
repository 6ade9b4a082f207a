"""Chat channels, and who may use them."""

import typer

app = typer.Typer()
