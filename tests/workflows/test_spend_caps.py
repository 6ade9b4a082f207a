"""What a running agent does about money."""

import pytest
from sqlalchemy import update

from pawl.store.db.schema import spend_totals
from pawl.store.spend.ledger import Reservation
from tests.support.rig import running_rig
from tests.support.samples import GOOD, products, until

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
async def test_a_change_at_its_own_cap_lets_others_by_and_goes_on_once_the_cap_is_raised(
    temporal, settings, store, real_sandbox, tmp_path, model
):
    async with running_rig(temporal, settings, store, real_sandbox, tmp_path) as rig:
        change = store.changes.request("owner", "Anything.", []).id
        await rig.control.enqueue_change(change)
        await until(lambda: store.changes.get(change).paused)
        assert "spend cap of $0.15 for one change" in store.changes.get(change).reason
        assert (await rig.improve({"tools/broken.py": "def broken(:"})).state == "rejected"
        assert store.spend.change_usd(change) == 0.1

    raised = settings.model_copy(update={"spend": settings.spend.model_copy(update={"change_usd": 1})})
    async with running_rig(temporal, raised, store, real_sandbox, tmp_path) as rig:
        await rig.control.sweep()
        assert "No edit was proposed" in (await rig.outcome(change)).reason
    assert sum(request.from_proposer for request in model.requests) == 3


@pytest.mark.settings(**TEN_CENTS_A_CALL, spend={"daily_usd": 0.1, "prices": PRICES})
async def test_a_change_at_the_daily_cap_lets_others_by(rig, store):
    rig.add_suite("products", products())
    change = await rig.submit(GOOD)
    await until(lambda: store.changes.get(change).paused)
    other = await rig.submit({"tools/broken.py": "def broken(:"})
    await rig.control.sweep()
    assert (await rig.outcome(other)).state == "rejected"
