import asyncio
import re

import pytest

from pawl.admin import erasure
from pawl.base.errors import ModelDenied, NotReady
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
        if code := re.search(r"\w+ \(failure-\w+\)", kept):
            break
        await asyncio.sleep(0.1)
    await handle.terminate()
    assert store.failures.in_words(code[0]) == "Cannot reach https://example.com/bot[secret bot]/send"
    assert TOKEN not in kept and "example.com" not in kept


async def test_an_error_that_quotes_a_request_reaches_the_owner_and_does_not_outlive_erasure(
    rig, store, monkeypatch
):
    async def fail(*_):
        raise ModelDenied("The server did not like 'zq7xjk9wvq'.")

    monkeypatch.setattr("activities.turn.run_round", fail)
    assert (await rig.ending(await rig.send("Hello"))).reason == "The server did not like 'zq7xjk9wvq'."
    history = await rig.client.get_workflow_handle(f"conversation-{store.agent_id}-main").fetch_history()
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert b"ModelDenied" in stored and b"zq7xjk9wvq" not in stored
    await asyncio.to_thread(erasure.erase, store, "main")
    assert b"zq7xjk9wvq" not in on_disk(store)
