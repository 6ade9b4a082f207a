import asyncio
import contextlib

import pytest

from pawl.agent.context import ToolContext
from pawl.agent.tools.builtin import adapters, guardian
from pawl.base.errors import BadInput
from pawl.channels import connections, runner
from pawl.channels.transport import NotSent, Refused
from pawl.store.channels.registry import MAX_SWITCHES_AN_HOUR, Channels
from pawl.store.conversations.people import OWNER, SCHEDULER, Address, Sender
from pawl.store.record.chain import new_id
from pawl.store.record.guardian_log import Supervision
from tests.support.chat_service import answer
from tests.support.live import told
from tests.support.samples import until
from tests.support.tampering import on_disk

TOKEN = "123456:AAE-bot-token"
TOOLS = {each.signature.name: each for each in (*adapters.TOOLS, *guardian.TOOLS)}


@pytest.fixture
def call(running, store):
    async def call(tool, *, sender=OWNER, turn=None, live=True, **arguments):
        turn = turn or store.turns.receive("main", "Go.", sender=sender)
        site = ToolContext(running.runtime, store.incumbent(), store.home.workspace, "", turn, sender, "call")
        return (await TOOLS[tool].tool(live=live).run(site, arguments)).content

    return call


async def test_f21_a_token_in_an_exceptions_text_reaches_no_log_record_chat_or_tool(
    chat, store, call, caplog
):
    store.vault.put("chat_token", TOKEN, ["channel:chat"])
    url = f"https://chat.example/bot{TOKEN}/send"
    chat.outages = [OSError(url), ExceptionGroup("Both", [OSError(f"{'x' * 230}{url}{'x' * 900}")])]
    chat.fates = [NotSent(url), RuntimeError(url)]
    await call("guardian_action", action="restart_adapters")
    await until(lambda: len(chat.connections) == 4 and chat.inbox)
    store.outbox.put(Address(channel="chat", to="ann"), f"It is {TOKEN}.", "key", chat.say(f"Is it {TOKEN}?"))
    await chat.heard("may not have arrived")
    listed = await call("list_adapter_events", name="chat")
    stored = on_disk(store).decode("latin-1")
    for text in (caplog.text, listed, stored, repr(chat.attempts)):
        assert "chat_token" in text and TOKEN[:9] not in text


async def test_refused_credentials_are_reported_and_a_new_secret_is_tried_at_once(
    running, chat, store, monkeypatch
):
    monkeypatch.setattr(connections, "LOOK_SECONDS", 0.02)
    chat.OPTIONAL_SECRETS, chat.outages = ("token",), [Refused("The token is wrong.")]
    Channels(store).update("chat", run=new_id())
    await until(lambda: "The token is wrong" in told(store))
    assert Channels(store).state("chat").state == "failing"
    store.vault.put("chat_token", TOKEN, ["channel:chat"])
    await chat.heard("The channel chat is down")
    assert chat.connections == [{}, {}, {"token": TOKEN}]


async def test_with_no_channel_the_hub_holds_and_writes_nothing(running, store):
    store.notices.tell("News.")
    await asyncio.sleep(5 * runner.IDLE_SECONDS)
    assert not (store.home.path / "channels.lock").exists()
    chat = await running.add("chat")
    Channels(store).remove("chat")
    await until(lambda: chat.inbox is None)
    assert chat.sent == []


async def test_of_two_workers_one_holds_the_channels_and_the_other_takes_over(running, chat):
    async with contextlib.AsyncExitStack() as second:
        await second.enter_async_context(runner.running_channels(running.runtime, running.control))
        await asyncio.sleep(5 * runner.IDLE_SECONDS)
        assert len(chat.connections) == 1
        await running.stop()
        await until(lambda: len(chat.connections) == 2 and chat.inbox)


async def test_the_agent_turns_a_channel_off_and_on_and_a_waiting_reply_is_kept(chat, store, call):
    turn = chat.say("Hi.")
    await call("disable_adapter", name="chat")
    await until(lambda: chat.inbox is None)
    answer(store, turn, "Late.")
    assert "disabled by the agent" in await call("list_adapter_events") and "disabled" in told(store)
    await call("enable_adapter", name="chat")
    await chat.heard("Late.")


async def test_the_agent_switches_a_channel_only_within_bounds(chat, store, call):
    for sender in (SCHEDULER, Sender(verified=False)):
        with pytest.raises(BadInput, match="verified owner"):
            await call("disable_adapter", name="chat", sender=sender)
    with pytest.raises(BadInput, match="Your reply leaves through chat"):
        await call("disable_adapter", name="chat", turn=chat.say("Be quiet."))
    for _ in range(MAX_SWITCHES_AN_HOUR):
        await call("guardian_action", action="restart_adapters")
    with pytest.raises(BadInput, match="the limit"):
        await call("guardian_action", action="restart_adapters")
    Channels(store).update("chat", disabled_by="owner")
    with pytest.raises(BadInput, match="Only they"):
        await call("enable_adapter", name="chat")
    assert not any(each.for_guests for each in TOOLS.values())


async def test_the_owner_hears_that_the_agent_stops_pawl_before_the_channels_close(running, chat, store):
    Supervision(store).ask("stop_services", turn := store.turns.receive("main", "Stop yourself."))
    answer(store, turn)
    await running.stop()
    assert ["pawl up" in each.text for each in chat.sent] == [True]


async def test_an_episode_sees_the_channels_of_a_new_agent(running, store, call):
    new = await call("list_adapter_events")
    await running.add("chat")
    assert await call("list_adapter_events", live=False) == new
    for tool in ("disable_adapter", "list_adapter_events"):
        with pytest.raises(BadInput, match="There are none yet"):
            await call(tool, name="chat", live=False)


async def test_events_are_listed_in_pages_and_hold_no_text(chat, call, monkeypatch):
    monkeypatch.setattr(adapters, "PAGE", 2)
    for _ in range(3):
        chat.say("A private matter.")
    first = await call("list_adapter_events", name="chat")
    rest = await call("list_adapter_events", name="chat", before=int(first.rpartition("=")[2][:-1]))
    assert (first + rest).count("owner_turn") == 3 and "matter" not in first + rest
