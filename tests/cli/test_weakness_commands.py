from evals import weaknesses
from pawl.store.conversations.people import Sender, guest
from tests.support.caller import Caller
from tests.support.record import GATE, talk


def test_the_owner_sees_a_weakness_with_what_was_tried_and_can_dismiss_it(command, store):
    assert command("weaknesses") == command("weaknesses", "priors") == []
    turn = talk(store, "What is 6 times 7?")
    command("feedback", turn, "down")
    [shown] = command("weaknesses")
    assert (shown["turns"], shown["tried"], shown["next_surface"]) == ([turn], [], "tool")

    change = store.changes.request("agent", shown["goal"])
    store.changes.advance(change.id, weakness=weaknesses.find(store, GATE, shown["id"]), surface="tool")
    assert f"pawl show {change.id}" in command("weaknesses")[0]["next"]
    store.changes.conclude(change.id, "inconclusive", "No gain.")
    [shown] = command("weaknesses")
    assert ([each["state"] for each in shown["tried"]], shown["next_surface"]) == (["inconclusive"], "note")
    assert command("weaknesses", "priors")[0]["failed"] == {"no_gain": 1}

    for _ in range(2):
        command("weaknesses", "dismiss", shown["id"])
    assert command("weaknesses") == []
    assert command("weaknesses", "--dismissed")[0]["id"] == shown["id"]
    command("weaknesses", "restore", shown["id"])
    assert command("weaknesses") == [shown]
    for action in ("dismiss", "restore"):
        assert "lists" in command("weaknesses", action, "nonsense", status=1)["error"]


async def test_the_agent_reads_its_weaknesses_only_in_the_owners_live_turns(gate, store):
    store.turns.rate(talk(store, "What is my salary?", conversation="private"), "down", None)
    caller = Caller(gate.runtime)
    assert "salary" in await caller("list_weaknesses")
    for who in ({"sender": guest("ann")}, {"sender": Sender(verified=False)}, {"tested": True}):
        caller.hears("Hello", f"room {who}", **who)
        assert "salary" not in await caller("list_weaknesses")


def test_only_the_surfaces_that_the_models_can_use_are_suggested(command, store):
    command("feedback", talk(store, "What is 6 times 7?"), "down")
    [shown], suggested = command("weaknesses"), set()
    store.home.settings.write_text("[provider]\nsmall = true\n")
    assert command("weaknesses")[0]["next_surface"] == "examples"
    store.home.settings.write_text("")
    while surface := command("weaknesses")[0]["next_surface"]:
        suggested.add(surface)
        change = store.changes.request("agent", shown["goal"])
        store.changes.advance(change.id, weakness=weaknesses.find(store, GATE, shown["id"]), surface=surface)
        store.changes.conclude(change.id, "inconclusive", "No gain.")
    assert "hook" in suggested and suggested.isdisjoint({"examples", "routing", "weights"})
