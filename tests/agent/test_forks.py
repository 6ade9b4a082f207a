import json

import pytest

from pawl.base.errors import BadInput
from pawl.store.conversations.forks import Conversations
from pawl.store.conversations.people import guest
from pawl.store.record.verify import verify
from tests.support.conversation import assert_paired, is_summary, shown, small_talk, summarising, talk

MAIN = "conversation/main"


async def test_f07_a_fork_at_any_event_is_well_paired_and_sees_nothing_later(say, store, model):
    await say("call list_changes {}")
    events = store.record.read(MAIN)
    await say("A later secret.")
    for event in events:
        fork = Conversations(store).fork(at=event.id)
        assert await say("Hello.", fork.name) == "You said: Hello."
        assert_paired(model.requests[-1])
        seen = shown(model.requests[-1])
        assert ("call list_changes" in seen, "secret" in seen) == (True, False)
        assert ("forked here" in seen) == (event.payload.kind != "replied")
    assert verify(store.db).problems == []


async def test_a_fork_of_a_fork_inherits_summaries_and_outputs_and_leaves_its_parents_alone(
    say, store, model
):
    await say('call shell {"command": "seq 5000"}')
    [result] = store.record.latest(MAIN, ["tool_finished"], 1)
    Conversations(store).fork("main", name="one")
    talk(store, "conversation/one", small_talk(125))
    model.script = summarising("They counted.")
    await say("In one.", "one")
    Conversations(store).fork("one", name="two")
    assert "\n2500\n" in await say(f'call read_output {{"handle": {result.seq}, "find": "2500"}}', "two")
    assert sum(map(is_summary, model.requests)) == 1
    assert all(words in shown(model.requests[-1]) for words in ("They counted.", "In one."))
    await say("In main.")
    assert "They counted." not in shown(model.requests[-1])
    listed = [(each.name, each.parent) for each in Conversations(store).all()]
    assert listed == [("main", None), ("two", "one"), ("one", "main")]


async def test_the_agent_forks_for_the_owner_and_never_for_a_guest(say, store):
    await say("My balance is 731.")
    event = store.record.read(MAIN)[-1].id
    call = f"call fork_conversation {json.dumps({'name': 'copy', 'event': event})}"
    assert "There is no tool" in await say(call, "chat:eve", guest("eve"))
    assert Conversations(store).get("copy") is None
    assert (await say(call)).startswith("Forked.")
    assert Conversations(store).get("copy").forked_at == event


def test_a_fork_that_cannot_be_made_says_why_and_leaves_nothing(store):
    for name in ("main", "taken"):
        store.turns.receive(name, "Hello.")
    store.record.open_stream("trial/case", "sealed")
    store.turns.start("trial/case", "turn", store.incumbent(), "A sealed case.")
    for arguments, cause in [
        ({"conversation": "absent"}, "There is no conversation 'absent'"),
        ({"at": "absent"}, "No conversation has an event"),
        ({"at": store.record.read("trial/case")[0].id}, "No conversation has an event"),
        ({"name": "taken"}, "already"),
        ({"name": "telegram:123"}, "Name the fork with"),
    ]:
        with pytest.raises(BadInput, match=cause):
            Conversations(store).fork(**arguments)
    assert len(Conversations(store).all()) == 2
    assert Conversations(store).fork(name="again") == Conversations(store).fork(name="again")
