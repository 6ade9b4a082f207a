import json

from tests.interface.commands import argument_name, every_command, is_argument, repeats, value_of
from tests.interface.snapshot import check


def parameters():
    for words, command in every_command():
        for position, each in enumerate(command.params, 1):
            if is_argument(each):
                name = f"argument {position} {argument_name(each)}"
            else:
                name = " ".join([*sorted(each.opts), *each.secondary_opts])
            facts = [
                value_of(command, each),
                each.required and "required",
                repeats(each) and "repeats",
                each.default is not None and f"default {json.dumps(each.default)}",
                each.envvar and f"variable {each.envvar}",
            ]
            yield f"{words} {name}: {', '.join(filter(None, facts))}"


def test_commands_keep_their_arguments_and_options():
    check("commands", (words for words, _ in every_command()), parameters())
