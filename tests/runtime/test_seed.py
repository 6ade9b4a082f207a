"""What the seed harness puts before the model, and what it leaves for the model to ask for."""

import json

import pytest

from runtime.builtin import live_builtins
from runtime.context import Scope
from tests.support.conversation import payloads
from tests.support.samples import kinds, tool

SKILL = "---\nname: {name}\ndescription: {description}\nlicense: MIT\n---\nThe body.\n"


@pytest.fixture
def scope(store):
    store.record.open_stream("conversation/main", "live")
    return Scope("conversation/main", store.home.workspace, live_builtins(store))


async def test_f16_memory_is_recalled_unasked_after_the_message_and_is_no_tool_call(ask, model, store, scope):
    await ask('call remember {"text": "The user is allergic to walnuts."}')
    await ask("Good morning.")
    assert len(model.requests[-1].last) == 1
    await ask("May I eat walnuts?")
    await ask("Good night.")
    recalling, after = model.requests[-2:]
    question, recalled = (block["text"] for block in recalling.last)
    assert (question, "allergic to walnuts" in recalled) == ("May I eat walnuts?", True)
    assert recalling.system == model.requests[0].system
    assert after["messages"][-3]["content"][1]["text"] == recalled
    assert [call.name for call in payloads(store, scope.stream, "tool_started")] == ["remember"]


@pytest.mark.settings(policy={"withheld_tools": ["recall"]})
async def test_nothing_is_recalled_where_the_owner_withholds_the_tool(ask, store, scope):
    await ask('call remember {"text": "The user is allergic to walnuts."}')
    await ask("May I eat walnuts?")
    assert "recalled_for_turn" not in kinds(store, scope.stream)


async def test_many_tools_are_named_and_left_to_be_looked_up(ask, model):
    files = {f"tools/add{number}.py": tool(f"add{number}", "return a + b") for number in range(20)}
    call = {"name": "add7", "arguments": {"a": 2, "b": 3}}
    assert (await ask(f"call use_tool {json.dumps(call)}", files)).text == "5"
    assert "shell" in model.requests[0].tools
    assert not any(name.startswith("add") for name in model.requests[0].tools)
    assert "add7" in json.dumps(model.requests[0]["tools"])


async def test_notes_past_their_room_are_listed_by_their_first_lines(ask, model):
    files = {f"prompts/notes/{number}.md": f"Note {number}\n{'x' * 1900} end{number}" for number in range(5)}
    await ask("Hello.", files)
    system = model.requests[0].system
    assert [f"end{number}" in system for number in range(5)] == [True, True, True, False, False]
    assert "- /harness/prompts/notes/4.md: Note 4" in system


async def test_skills_are_listed_by_name_and_description_and_read_on_demand(ask, model):
    described = {"plain": "Plan: a trip.", "quoted": '"Fill a form."', "folded": ">-\n  Write a\n  letter."}
    files = {
        f"skills/{name}/SKILL.md": SKILL.format(name=name, description=text)
        for name, text in described.items()
    }
    assert "The body." in (await ask('call read_skill {"name": "plain"}', files)).text
    first = model.requests[0]
    assert first.system.endswith(
        "\n- folded: Write a letter.\n- plain: Plan: a trip.\n- quoted: Fill a form."
    )
    assert "read_skill" in first.tools
