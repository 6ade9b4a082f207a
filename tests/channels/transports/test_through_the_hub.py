from dataclasses import replace

from pawl.channels import kinds
from pawl.store.channels.pairing import Pairing
from pawl.store.channels.registry import Channels
from tests.support.chat_service import answer
from tests.support.samples import until
from tests.support.services.telegram import TOKEN, Telegram


async def test_f04_a_paired_owner_gets_a_long_reply_from_telegram_in_parts_that_fit(
    running, store, monkeypatch
):
    telegram = kinds.load("telegram")
    monkeypatch.setattr(telegram, "TRAITS", replace(telegram.TRAITS, seconds_between=0))
    reply = "\N{FIRE}" * 4500
    async with Telegram() as service:
        store.vault.put(kinds.secret_name("phone", "token"), TOKEN, [kinds.binding("phone")])
        Channels(store).add("phone", "telegram", {"api": service.url})
        service.say(f"/start {Pairing(store, 'phone').invite('owner')}")
        service.say("Tell me a story.")
        [(_, turn)] = await until(store.turns.unanswered)
        answer(store, turn, reply)
        await until(lambda: len(service.sent) == 4)
        await running.stop()
    paired, *parts = [each["text"] for each in service.sent]
    assert paired.startswith("Paired") and "".join(parts) == reply
    assert store.turns.message(turn).sender.has_authority
