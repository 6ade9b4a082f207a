import pytest

from pawl.base.errors import BadInput
from pawl.store.changes import adoption, autonomy, rollback
from tests.support.live import adopted, in_canary, latest_watch, proved, told


def grant(store, tier, needs):
    autonomy.grant(store, tier, needs, store.home.read_owner_token())


def held(store, name):
    change = proved(store, name, "medium")
    adoption.approve(store, change.id, store.home.read_owner_token())
    store.watches.update(latest_watch(store, adoption.adopt(store, change.id)), outcome="passed")


def test_a_good_record_is_a_suggestion_and_only_the_owner_acts_on_it(store):
    for name in "abcde":
        assert autonomy.records(store)["medium"].suggested is None
        held(store, name)
    record = autonomy.records(store)["medium"]
    assert (record.held, record.suggested, record.needs) == (5, "gate", "canary")
    with pytest.raises(BadInput, match="owner's token"):
        autonomy.grant(store, "medium", "gate", "a guess")
    assert adopted(store, "f", "medium").state == "running"
    grant(store, "medium", "gate")
    assert adopted(store, "g", "medium").state == "adopted"


def test_each_rollback_takes_back_one_step_down_to_the_default(store):
    grant(store, "high", "gate")
    first, second = adopted(store, "a", "high"), adopted(store, "b", "high")
    rollback.roll_back(store)
    assert store.controls.needs("high") == "canary"
    rollback.withdraw(store, first.id, "It crashed.")
    assert store.controls.needs("high") == "approval"
    assert f"As {second.id} was rolled back, high-tier changes need a canary again" in told(store)
    adopted(store, "c")
    rollback.roll_back(store)
    assert store.controls.needs("low") == "gate"


def test_neither_a_stopped_canary_nor_a_change_that_fell_with_another_counts_against_its_tier(store):
    grant(store, "high", "gate")
    under, _ = adopted(store, "a"), adopted(store, "b", "high", {"tools/a.py": "Another."})
    rollback.withdraw(store, in_canary(store, "c").id, "It crashed.")
    rollback.withdraw(store, under.id, "It crashed.")
    assert [record.rolled_back for record in autonomy.records(store).values()] == [1, 0, 0]
    assert store.controls.needs("high") == "gate"


def test_the_owner_can_ask_for_more_than_the_default(store):
    grant(store, "low", "approval")
    assert "owner's approval" in adoption.why_ask(store, adopted(store, "a"))
