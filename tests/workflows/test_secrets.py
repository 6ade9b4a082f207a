import asyncio

import pytest

from pawl.base.errors import NotReady
from pawl.store.store import Store
from tests.support.tampering import on_disk

TOKEN = "8123:AAFx-Zq0123456789"
URL = f"https://example.com/bot{TOKEN}/send"


async def test_f21_neither_the_model_nor_the_reply_gets_a_secret_that_a_tool_prints(rig, model, store):
    Store.open(store.home).vault.put("bot", TOKEN, ["channel:telegram"])
    (store.home.workspace / "log").write_text(URL)
    reply = await rig.say('call shell {"command": "cat log; seq 20000; cat log"}')
    assert reply.count("/bot[secret bot]/send") == 2
    assert TOKEN not in str(model.requests)
    assert TOKEN.encode() not in on_disk(store)


@pytest.mark.parametrize("kind", [NotReady, RuntimeError])
async def test_f21_a_failed_activity_leaves_no_secret_in_workflow_history(rig, store, monkeypatch, kind):
    async def fail(*_):
        raise kind(f"Cannot reach {URL}") from OSError(URL)

    monkeypatch.setattr("activities.turn.run_round", fail)
    store.vault.put("bot", TOKEN, ["channel:telegram"])
    await rig.send("Hello")
    handle = rig.client.get_workflow_handle(f"conversation-{store.agent_id}-main")
    kept = ""
    for _ in range(600):
        # A failure that will be retried is in the description, and not yet in the history.
        kept = f"{(await handle.describe()).raw_description}{(await handle.fetch_history()).to_json()}"
        if "Cannot reach" in kept:
            break
        await asyncio.sleep(0.1)
    await handle.terminate()
    assert "/bot[secret bot]/send" in kept
    assert TOKEN not in kept
