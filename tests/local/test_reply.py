import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.local.reply import ToolCall, split_reply

LS = ToolCall(name="shell", arguments={"command": "ls"})
LS_JSON = '{"name": "shell", "arguments": {"command": "ls"}}'


def split(pieces, tools=("shell",)):
    parts = []
    for part in split_reply(pieces, tools):
        if isinstance(part, str) and parts and isinstance(parts[-1], str):
            parts[-1] += part
        else:
            parts.append(part)
    return parts


@pytest.mark.parametrize(
    "reply",
    [
        f"<tool_call>\n{LS_JSON}\n</tool_call>\n",
        f"<tool_call>{LS_JSON}}}</tool_call>",
        f"<tool_call>\n{LS_JSON}",
        f" {LS_JSON}",
        f"{LS_JSON}\n</tool_call>",
        "{'name': 'shell', 'arguments': {'command': 'ls'}}",
    ],
)
def test_a_call_is_understood_despite_small_slips(reply):
    assert split([reply]) == split(reply) == [LS]


@pytest.mark.parametrize(
    "reply",
    [
        "1 < 2 and <tool",
        '<tool_call>{"name": "shell", "arguments": {"comm',
        '<tool_call>{"name": "shell", "arguments": "ls"}</tool_call>',
        '{"name": "Ada"}',
        '{"name": "shell", "description": "Runs a command."}',
        f"You could send {LS_JSON}",
        f"{LS_JSON} is what I would send.",
    ],
)
def test_anything_else_stays_text(reply):
    assert split([reply]) == split(reply) == [reply]


def test_nothing_is_a_call_when_no_tools_were_offered():
    assert split(reply := f"<tool_call>{LS_JSON}</tool_call>", tools=()) == [reply]


def test_an_argument_may_hold_the_closing_tag_and_a_raw_line_break():
    [call] = split('<tool_call>{"name": "shell", "arguments": {"command": "a\n</tool_call>"}}</tool_call>')
    assert call.arguments == {"command": "a\n</tool_call>"}


def test_text_is_passed_on_before_the_reply_ends():
    pieces = iter(["Hello", " there"])
    assert (next(split_reply(pieces, ["shell"])), next(pieces)) == ("Hello", " there")


def test_a_blank_reply_has_no_parts():
    assert split(["\n", " "]) == []


@given(st.sets(st.integers(0, 170)))
def test_where_the_pieces_break_does_not_matter(cuts):
    reply = f"\nOne < two.\n\nSo:\n<tool_call>{LS_JSON}</tool_call>\n<tool_call>{LS_JSON}</tool_call> Done. "
    edges = [0, *sorted(cuts), None]
    pieces = [reply[edges[i] : edges[i + 1]] for i in range(len(cuts) + 1)]
    assert split(pieces) == ["One < two.\n\nSo:", LS, LS, "Done."]
