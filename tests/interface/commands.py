"""The tree of commands, as Typer builds it."""

import enum
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

from typer.main import get_command

from pawl.cli import app

VALUES = {str: "text", int: "integer", float: "number", Path: "path", bool: "flag"}


def every_command(command=None, words="pawl"):
    """Yields each command and group, with the words that call it."""
    command = command or get_command(app)
    yield words, command
    for name, below in getattr(command, "commands", {}).items():
        yield from every_command(below, f"{words} {name}")


def is_argument(parameter):
    return parameter.param_type_name == "argument"


def argument_name(parameter):
    return (parameter.metavar or parameter.name).strip("[].").upper()


def repeats(parameter):
    return parameter.multiple or parameter.nargs == -1


def value_of(command, parameter):
    """What the parameter takes: one of `VALUES`, or its choices with `|` between them."""
    return _value(get_type_hints(command.callback)[parameter.name])


def _value(annotation):
    if get_origin(annotation) is Literal:
        return "|".join(sorted(get_args(annotation)))
    if members := [each for each in get_args(annotation) if each is not type(None)]:
        return _value(*members)
    if issubclass(annotation, enum.Enum):
        return "|".join(sorted(each.value for each in annotation))
    return VALUES[annotation]
