"""Long conversations, and the scripted model's side of compacting them."""

import json

from pawl.store.record.chain import new_id
from pawl.store.record.events import Replied
from tests.support.model_server import text


def talk(store, stream, exchanges):
    """Put turns that have ended into the record."""
    with store.db.transaction():
        for said, answered in exchanges:
            turn = f"past-{new_id()}"
            store.turns.start(stream, turn, store.incumbent(), said)
            store.record.append(stream, Replied(turn=turn, text=answered), key=f"{turn}:end")


def small_talk(count, words=10):
    return [(f"Message {number}. {'Chat ' * words}", f"Reply {number}.") for number in range(count)]


def is_summary(request):
    return request.system.startswith("You summarise")


def summarising(summary, otherwise=lambda request: None):
    answer = text(summary) if isinstance(summary, str) else summary
    return lambda request: answer if is_summary(request) else otherwise(request)


def shown(request):
    return json.dumps(request["messages"], ensure_ascii=False)


def payloads(store, stream, kind):
    return [event.payload for event in store.record.read(stream) if event.payload.kind == kind]


def assert_paired(request):
    """As a provider checks it."""
    calls = []
    for message in request["messages"]:
        blocks = message["content"]
        assert [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"] == calls
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
    assert (calls, request["messages"][0]["role"]) == ([], "user")
