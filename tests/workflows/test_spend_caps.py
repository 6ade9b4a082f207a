"""What a running agent does about money."""

import pytest
from sqlalchemy import update

from substrate.schema import spend_totals
from substrate.spend import Reservation
from tests.support.samples import until

TEN_CENTS_A_CALL = {"model": "priced", "provider": {"max_tokens": 10}}
PRICES = {"priced": {"input": 0, "output": 10_000}}


async def test_an_idle_agent_makes_no_model_call(rig, model, store):
    await rig.control.enqueue_change()
    await rig.say("Good night.")
    for _ in range(3):
        await rig.control.sweep()
    await rig.say("Good morning.")  # Whatever the sweeps set off was asked of the worker before this.
    assert [request.question for request in model.requests] == ["Good night.", "Good morning."]
    assert not store.changes.all()


@pytest.mark.settings(**TEN_CENTS_A_CALL, spend={"daily_usd": 1, "prices": PRICES})
async def test_a_proposal_waits_at_the_daily_cap_while_the_owner_chats_and_pays_for_nothing_twice(
    rig, model, store, settings
):
    store.spend.reserve(Reservation.of(0.4, "improvement", "priced", "eval-1"), settings.spend)
    change = store.changes.request("owner", "Anything.", [])
    await rig.control.enqueue_change(change.id)
    await until(lambda: store.changes.get(change.id).paused)
    assert "daily spend cap" in store.changes.get(change.id).reason
    assert await rig.say("Hi") == "You said: Hi"

    store.db.execute(update(spend_totals).values(day="2000-01-01"))  # Midnight passes.
    await rig.control.sweep()

    assert "No edit was proposed" in (await rig.outcome(change.id)).reason
    assert sum(request.from_proposer for request in model.requests) == 3


@pytest.mark.settings(**TEN_CENTS_A_CALL, spend={"change_usd": 0.15, "prices": PRICES})
async def test_a_change_that_reaches_its_own_cap_ends_and_says_so(rig, store):
    change = await rig.propose("Anything.")
    assert (change.state, store.spend.change_usd(change.id)) == ("failed", 0.1)
    assert "spend cap of $0.15 for one change" in change.reason
