from pawl.store.conversations.attachments import File
from pawl.store.conversations.people import guest
from pawl.store.memory.notes import Memory
from pawl.store.record.events.memory import Origin


def test_the_owner_lists_and_corrects_the_memory(command, store):
    Memory(store, "guest:ann").add("Ann likes walnuts.", Origin(sender=guest("ann"), turn="turn"))
    assert command("memory", "add", "I like walnuts.")["id"] == 1
    assert command("memory", "edit", 1, "I am allergic to walnuts.")["version"] == 2
    assert "has changed" in command("memory", "forget", 1, "--if-version", 1, status=1)["error"]
    assert [note["text"] for note in command("memory", "search", "walnut")] == ["I am allergic to walnuts."]
    command("memory", "forget", 1)
    assert command("memory", "list", "--all") == []
    assert command("memory", "list", "--person", "guest:ann")[0]["origin"]["turn"] == "turn"
    for arguments in (["forget", 10**30], ["add", " "], ["list", "--person", "nobody"]):
        assert command("memory", *arguments, status=1)["error"]


def test_the_owner_searches_conversations_and_reads_artifacts(command, store):
    turn = store.turns.receive("trip", "The ferry leaves at nine.", files=[File("plan.txt", b"one")])
    store.turns.receive("trip", "A new plan.", files=[File("plan.txt", b"\xff")])
    assert [(hit["id"], hit["conversation"]) for hit in command("search", "ferries", "nine")] == [
        (turn, "trip")
    ]
    assert {"name": "uploads/plan.txt", "versions": 2} in command("artifact")
    assert command("artifact", "uploads/plan.txt", "--version", 1)["text"] == "one"
    assert command("artifact", "uploads/plan.txt")["base64"] == "/w=="
