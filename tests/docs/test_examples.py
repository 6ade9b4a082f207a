"""The manual's commands are parsed and its settings are loaded. Nothing is run."""

import re
import shlex
import tomllib

import pytest
from typer import Context, TyperException

from pawl.base.errors import BadInput
from pawl.base.home import Home
from pawl.settings.loading import load_settings
from tests.docs.pages import assert_all_sound, code_blocks
from tests.interface.commands import every_command, value_of

COMMANDS = dict(every_command())
OTHER_FILES = re.compile(r"# \S*\b(?!pawl\.)\w+\.toml\b")
"""A block that begins with a comment such as `# routing.toml` is that file, and holds no settings."""


def pawl_commands(script):
    """Yields the words after `pawl` in each command, also in a pipe, a list or `$(...)`."""
    for line in script.replace("\\\n", " ").splitlines():
        if not re.search(r"\bpawl ", line):
            continue
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        command = []
        for word in [*words, ";"]:
            if word and not word.strip(words.punctuation_chars):
                if command[:1] == ["pawl"]:
                    yield command[1:]
                command = []
            elif command or not re.match(r"\w+=", word):  # Variables may come before the program.
                command.append(word)


def usage_fault(arguments, words="pawl"):
    command = COMMANDS[words]
    try:
        given, rest, _ = command.make_parser(Context(command)).parse_args(list(arguments))
    except TyperException as error:
        return f"{words}: {error}"
    if rest and f"{words} {rest[0]}" in COMMANDS:
        return usage_fault(rest[1:], f"{words} {rest[0]}")
    if rest:
        return f"{words} does not take {rest[0]!r}"
    if given.get("help"):
        return None
    for parameter in command.params:
        value, choices = given.get(parameter.name), value_of(command, parameter).split("|")
        if parameter.required and not value:
            return f"{words} needs {parameter.opts[0]}"
        if len(choices) > 1 and isinstance(value, str) and not (value in choices or value.isupper()):
            return f"{words}: {value!r} is none of {', '.join(choices)}"
    return None


def settings_fault(text, folder):
    home = Home(folder)
    home.settings.write_text(text, encoding="utf-8")
    try:
        tomllib.loads(text)
        if not OTHER_FILES.match(text):
            load_settings(home)
    except (BadInput, tomllib.TOMLDecodeError) as error:
        return str(error)
    return None


def test_every_command_in_the_manual_is_one_that_pawl_takes():
    assert_all_sound(
        (where, usage_fault(arguments))
        for where, script in code_blocks("sh")
        for arguments in pawl_commands(script)
    )


def test_every_block_of_settings_in_the_manual_loads(tmp_path):
    blocks = list(code_blocks("toml"))
    assert not all(OTHER_FILES.match(text) for _, text in blocks), "No block of settings was found."
    assert_all_sound((where, settings_fault(text, tmp_path)) for where, text in blocks)


@pytest.mark.parametrize(
    ("line", "sound"),
    [
        ("pawl rule list --all > rules.txt  # it's a comment", [True]),
        ("pawl init && PAWL_HOME=~/a pawl up \\\n --detatch", [True, False]),
        ("git diff | pawl say 'a | b' -c NAME", [True]),
        ("status=$(pawl statsu --json)", [False]),
        ("pawl rule lsit", [False]),
        ("pawl show", [False]),
        ("pawl feedback TURN sideways", [False]),
        ("createuser pawl --pwprompt", []),
    ],
)
def test_a_wrong_command_is_told_from_a_sound_one(line, sound):
    assert [usage_fault(each) is None for each in pawl_commands(line)] == sound


@pytest.mark.parametrize(
    ("text", "sound"),
    [
        ("[limits]\nrounds = 3", True),
        ("[limits]\nronuds = 3", False),
        ("# pawl.toml\nchat = []", False),
        ("# routing.toml\nchat = []", True),
        ("# routing.toml\nchat = [", False),
    ],
)
def test_a_wrong_setting_is_told_from_a_sound_one(tmp_path, text, sound):
    assert (settings_fault(text, tmp_path) is None) == sound
