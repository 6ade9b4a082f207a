"""The speed benchmark's arithmetic and its stand-in model. Speed itself is never tested."""

from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.speed import model
from benchmarks.speed.latency import alternating
from benchmarks.speed.results import Result, fill_in, markdown
from pawl.agent.prompts.reading import READER

RESULT = Result(what="It", against="that", unit="MB", value=220, baseline=200, at_most=1.1, note="Once.")


@pytest.mark.parametrize(
    ("terms", "outcome"),
    [
        ({}, "met"),
        ({"value": 221}, "**missed**"),
        ({"under": 220}, "**missed**"),
        ({"at_most": None, "at_least": 1.2}, "**missed**"),
    ],
)
def test_the_table_names_a_miss_and_replaces_only_the_last_table(terms, outcome):
    page = (Path(__file__).parents[2] / "benchmarks/speed/README.md").read_text()
    filled = fill_in(fill_in(page, "An older table"), markdown({"row": replace(RESULT, **terms)}, "Here."))
    assert f"| {outcome} |\n" in filled and "An older table" not in filled
    assert fill_in(filled, "") == fill_in(page, "")


def test_neither_side_always_goes_first():
    assert [side for _, side in alternating("ab", 3)] == list("abbaab")


def test_the_model_asks_for_as_many_commands_as_this_turn_names():
    messages = []
    for count in (2, 3):
        messages.append({"role": "user", "content": [{"type": "text", "text": f"Run {count} commands."}]})
        calls = 0
        while (block := model.answer({"messages": messages}))["type"] == "tool_use":
            messages.append({"role": "assistant", "content": [block]})
            messages.append({"role": "user", "content": [{"type": "tool_result"}]})
            calls += 1
        assert calls == count


def test_the_reader_gets_a_label_whatever_the_message_asks():
    said = [{"role": "user", "content": [{"type": "text", "text": "Run 2 commands."}]}]
    assert model.answer({"system": [{"text": READER}], "messages": said})["text"] == "task"
