"""The tree of commands, as Typer builds it."""

from typer.main import get_command

from pawl.cli import app


def every_command(command=None, words="pawl"):
    """Yields each command and group, with the words that call it."""
    command = command or get_command(app)
    yield words, command
    for name, below in getattr(command, "commands", {}).items():
        yield from every_command(below, f"{words} {name}")
