"""A change moves only as its state machine allows."""

from typing import get_args

import pytest

from pawl.store.changes.change import Change, Update
from pawl.store.changes.evidence import Contestant
from pawl.store.changes.states import MOVES, State


def test_every_state_has_its_moves_and_every_update_is_a_field():
    assert set(MOVES) == set(get_args(State))
    assert Update.__annotations__.keys() < Change.model_fields.keys()


def test_a_move_that_is_not_allowed_and_a_misspelt_field_are_refused_and_leave_no_trace(store):
    change = store.changes.advance(store.changes.request("owner", "A goal").id, state="canary")
    events = len(store.record.read(change.id))
    with pytest.raises(ValueError, match="canary to adopted"):
        store.changes.conclude(change.id, "adopted", "Unchecked.")
    with pytest.raises(TypeError, match="verdcit"):
        store.changes.advance(change.id, verdcit="better")
    assert (store.changes.get(change.id), len(store.record.read(change.id))) == (change, events)


def test_the_code_of_a_pause_goes_with_its_reason(store):
    change = store.changes.request("owner", "A goal")
    assert store.changes.pause(change.id, "daily_cap", "At the cap.").waits_for == "daily_cap"
    assert store.changes.advance(change.id, tier="low").waits_for == "daily_cap"
    assert store.changes.resume(change.id).waits_for is None
    store.changes.pause(change.id, "outage", "Overloaded.")
    ended = store.changes.conclude(change.id, "cancelled", "Cancelled.")
    assert (ended.waits_for, store.changes.certificate(ended)["waits_for"]) == (None, None)


def test_what_the_first_release_stored_as_a_sentence_is_read_as_a_code(store):
    stored = store.changes.request("owner", "A goal").model_dump(exclude={"waits_for"})
    paused = {**stored, "paused": True, "reason": "Self-change is paused. It goes on after `pawl resume`."}
    assert [Change(**each).waits_for for each in (stored, paused)] == [None, "resume"]
    flaws = [None, "It does not build.", "The proposer failed. It ran out of time."]
    assert [Contestant(number=1, summary="", flaw=each).crashed for each in flaws] == [False, False, True]
