"""What has been spent."""

import typer

app = typer.Typer()
