import re

from tests.support.tampering import on_disk

TOKEN = "8123:AAFx-Zq0123456789"


async def test_f21_a_secret_that_is_set_after_it_was_said_stops_reaching_the_model(say, store, model):
    await say(f"My token is {TOKEN}")
    store.vault.put("bot", TOKEN, ["channel:telegram"])
    await say("Hello")
    assert "My token is [secret bot]" in str(model.requests[-1]) and TOKEN not in str(model.requests[-1])


async def test_f21_a_secret_that_is_set_later_is_not_read_in_halves(agent, store):
    await agent("browser", url=f"{TOKEN} {'word ' * 2000}")
    handle = store.record.read(agent.stream)[-1].seq
    agent.hears(f"{'x' * 290}{TOKEN}")
    store.vault.put("bot", TOKEN, ["channel:telegram"])
    assert "word" in (rest := await agent("read_output", handle=handle, offset=5))
    assert not re.search("8123:|AAFx", rest + await agent("list_conversation_events"))


async def test_f21_no_table_holds_a_secret(agent, store):
    store.vault.put("bot", TOKEN, ["channel:telegram"])
    await agent("snapshot_sandbox", label=TOKEN)
    change = store.changes.request("owner", f"Use {TOKEN}")
    store.changes.advance(change.id, reason=f"Waiting for /bot{TOKEN}")
    assert store.changes.conclude(change.id, "failed", f"No /bot{TOKEN}").reason == "No /bot[secret bot]"
    assert TOKEN.encode() not in on_disk(store)
    assert not any(TOKEN.encode() in path.read_bytes() for path in store.home.workspaces.glob("*.snapshots"))
