def test_the_owner_forks_a_conversation_and_sees_it_listed(command, store):
    assert command("conversations") == []
    turn = store.turns.receive("travel", "Hello.")
    made = command("fork", turn)
    assert (made["name"], made["parent"], made["forked_at"]) == ("travel-fork-1", "travel", turn)
    command("fork", "-c", "travel", "--name", "by train")
    assert [each["name"] for each in command("conversations")] == ["by train", "travel-fork-1", "travel"]
    assert "no conversation 'main'" in command("fork", status=1)["error"]
