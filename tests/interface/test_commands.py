import enum
import json
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

from tests.interface.commands import every_command
from tests.interface.snapshot import check

VALUES = {str: "text", int: "integer", float: "number", Path: "path", bool: "flag"}


def value_of(annotation):
    if get_origin(annotation) is Literal:
        return "|".join(sorted(get_args(annotation)))
    if members := [each for each in get_args(annotation) if each is not type(None)]:
        return value_of(*members)
    if issubclass(annotation, enum.Enum):
        return "|".join(sorted(each.value for each in annotation))
    return VALUES[annotation]


def parameters():
    for words, command in every_command():
        for position, each in enumerate(command.params, 1):
            if each.param_type_name == "argument":
                name = f"argument {position} {(each.metavar or each.name).strip('[].').upper()}"
            else:
                name = " ".join([*sorted(each.opts), *each.secondary_opts])
            facts = [
                value_of(get_type_hints(command.callback)[each.name]),
                each.required and "required",
                (each.multiple or each.nargs == -1) and "repeats",
                each.default is not None and f"default {json.dumps(each.default)}",
                each.envvar and f"variable {each.envvar}",
            ]
            yield f"{words} {name}: {', '.join(filter(None, facts))}"


def test_commands_keep_their_arguments_and_options():
    check("commands", (words for words, _ in every_command()), parameters())
