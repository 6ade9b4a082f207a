"""Calls that are well formed, or nearly, and would cost the worker far more than they cost the harness."""

import json

import pytest
from pydantic import ValidationError

from pawl.agent import broker, protocol
from pawl.agent.broker import Broker
from pawl.agent.calls import Used
from pawl.agent.models import tool_call_matching
from pawl.agent.protocol import CALL, CallTool, Malformed, Recall, read_call
from pawl.base.errors import ModelRejected
from pawl.base.messages import Message, ModelRequest, Text, ToolResult, ToolUse
from pawl.store.memory.notes import Memory
from pawl.store.record.events.memory import Origin
from tests.support.samples import kinds


def model_call(block, **more):
    request = {"messages": [{"role": "assistant", "content": [block]}], **more}
    return json.dumps({"op": "model", "request": request}).encode()


@pytest.mark.parametrize("number", [b"NaN", b"-Infinity", b"1e999"])
def test_a_number_that_no_server_can_be_sent_is_a_malformed_call(number):
    odd, tool = {"n": [7]}, {"name": "a", "description": ""}
    for line in (
        model_call({"type": "tool_use", "id": "a", "name": "a", "input": odd}),
        model_call({"type": "opaque", "provider": "anthropic", "block": odd}),
        model_call({"type": "text", "text": "a"}, tools=[{**tool, "input_schema": odd}]),
    ):
        assert read_call(line).op == "model"
        with pytest.raises(Malformed):
            read_call(line.replace(b"7", number))


def test_a_call_of_too_many_values_is_refused_unparsed_and_text_does_not_count(monkeypatch):
    monkeypatch.setattr(protocol, "MAX_VALUES", 100)
    with pytest.raises(Malformed, match="at most 100 values"):
        read_call(json.dumps({"op": "tool", "name": 'a\\"', "input": {"a": [[]] * 60}}).encode())
    assert read_call(json.dumps({"op": "reply", "text": '",[{\\' * 200}).encode()).op == "reply"


def test_a_long_list_of_faults_gives_one_error():
    request = {"messages": [{"role": "user", "content": [1] * 99}] * 99, "tools": [1] * 99}
    with pytest.raises(ValidationError) as caught:
        CALL.validate_json(json.dumps({"op": "compact", "request": request, "through": 1, "kept": [1] * 99}))
    assert caught.value.error_count() == 3


def test_answered_calls_are_not_looked_at_again_and_a_rejection_is_short(monkeypatch):
    """Or the time to pair a request would grow with the square of its size."""
    looked_at = []
    monkeypatch.setattr(tool_call_matching, "_check_answered", looked_at.extend)
    calls = Message(role="assistant", content=[ToolUse(id=each, name="a", input={}) for each in "abc"])
    results = [ToolResult(tool_use_id=each, content="") for each in (*"abc", "d" * 9999)]
    rest = Message(role="user", content=[*results[:3], Text(text="a"), results[3]])
    with pytest.raises(ModelRejected, match="the result of 'ddd") as caught:
        tool_call_matching.check_pairing(ModelRequest(messages=[calls, rest]))
    assert looked_at == []
    assert len(str(caught.value)) < 500, "it becomes the turn's stored reason"


async def test_a_turn_cannot_fill_the_record_with_the_input_of_its_calls(
    runtime, scope, start, store, monkeypatch
):
    monkeypatch.setattr(broker, "MAX_TURN_INPUT_CHARS", 1500)
    turn, call = start("Hello."), CallTool(op="tool", name="none", input={"a": "b" * 1000})

    def serve(round_):
        used = Used.by(event.payload for event in store.record.read(scope.stream))
        return Broker(runtime, scope, store.incumbent(), turn, round_, used).serve(call)

    assert await serve(0) == await serve(0), "a retried round gets its recorded result"
    with pytest.raises(ModelRejected, match="1,500 characters in all"):
        await serve(1)
    assert kinds(store, scope.stream).count("tool_started") == 1


async def test_a_recall_reads_the_first_200_000_characters_of_its_query(runtime, scope, start, store):
    Memory.thrown_away_with(store, scope.stream).add("I am allergic to walnuts.", Origin())
    serve = Broker(runtime, scope, store.incumbent(), start("Hello."), 0, Used()).serve
    ends_with_the_word = "x walnuts".rjust(200_000, "x")

    assert "allergic" in await serve(Recall(op="recall", query=ends_with_the_word))
    assert await serve(Recall(op="recall", query="x" * 8 + ends_with_the_word)) == ""
