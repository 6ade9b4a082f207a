"""What a canary and a probation make of live turns."""

from datetime import UTC, datetime, timedelta

import pytest

from evals.canary.review import review, review_rating, review_watch
from pawl.base.messages import ModelResponse, Usage
from pawl.store.changes import adoption, rollback
from pawl.store.conversations.people import PAWL
from pawl.store.record.events import ModelCalled, PauseSet
from pawl.store.record.verify import verify
from tests.support.hearing import hear
from tests.support.live import (
    CANDIDATE,
    CONTROL,
    adopted,
    calling,
    in_canary,
    latest_watch,
    noted,
    serve,
    told,
)
from tests.support.samples import kinds
from tests.support.writer import reads

A_QUARTER = (CANDIDATE, CONTROL, CONTROL, CONTROL)


def until_closed(store, change, most=120, **turn):
    state = store.changes.get(change.id).state
    for _ in range(most):
        serve(store, **turn)
        if store.changes.get(change.id).state != state:
            break
    return store.changes.get(change.id)


def down_for(change):
    return lambda version: "down" if version == change.candidate else "up"


def age(store, watch, days):
    store.watches.update(watch, opened_at=watch.opened_at - timedelta(days=days))


def test_the_share_steps_up_to_a_quarter_and_no_further(store, draws):
    change = in_canary(store)
    draws(0.11, 0.09, 0.09, 0.24, 0.25)
    assert [serve(store)[1] == change.candidate for _ in range(5)] == [False, True, True, True, False]


def test_a_draw_leaves_no_mark_that_the_harness_could_read(store, draws):
    in_canary(store)
    draws(CANDIDATE, CONTROL)
    assert len({serve(store)[1] for _ in range(4)}) == 2
    assert "harness_changed" not in kinds(store, "conversation/main")


def test_a_conversation_keeps_its_draw_and_counts_once(store, draws):
    change = in_canary(store, unit="conversation")
    draws(CANDIDATE, CONTROL)
    for _ in range(20):
        assert serve(store, conversation="a", rating=down_for(change))[1] == change.candidate
        assert serve(store, conversation="b", rating=down_for(change))[1] == change.base
    assert store.changes.get(change.id).state == "canary", "one sour conversation neither trips nor passes it"
    for number in range(12):
        serve(store, conversation=f"c{number}", rating=down_for(change))
    assert store.changes.get(change.id).state == "rolled_back"


@pytest.mark.parametrize("stop", ["lease", "pause"])
def test_without_a_lease_or_in_a_pause_the_candidate_answers_nobody(store, draws, stop):
    change = in_canary(store)
    draws(CANDIDATE)
    assert serve(store)[1] == change.candidate
    if stop == "lease":
        store.watches.update(latest_watch(store, change), lease_until=datetime.now(UTC))
    else:
        store.controls.order(PauseSet(paused=True))
    assert serve(store)[1] == change.base


def test_a_user_who_dislikes_everything_rolls_nothing_back(store, draws):
    change = in_canary(store, first_share=0.25, min_turns=10)
    draws(*reversed(A_QUARTER))
    assert until_closed(store, change, 48, rating=lambda version: "down").state != "rolled_back"


def test_praise_does_not_shorten_a_canary(store, draws):
    change = in_canary(store, min_turns=6)
    draws(CANDIDATE, CONTROL)
    until_closed(store, change, rating=lambda version: "up" if version == change.candidate else "down")
    watch = latest_watch(store, change)
    assert (watch.outcome, watch.reading.version.turns) == ("passed", 6)


@pytest.mark.parametrize("reaction", ["Das stimmt nicht.", "same"])
async def test_unrated_turns_count_by_what_the_user_does_next(gate, store, model, draws, reaction):
    model.reader = reads({"Das stimmt nicht.": "complaint"})
    change = in_canary(store)
    draws(CANDIDATE, CONTROL)
    for number in range(8):
        serve(store, text := f"Plan day {number} of the trip.")
        serve(store, text if reaction == "same" else reaction)
        await hear(gate.runtime)
        if store.changes.get(change.id).state != "canary":
            break
    assert store.changes.get(change.id).state == "rolled_back"
    assert "rejected more often" in told(store)


async def test_a_habit_or_a_rule_is_no_rejection(gate, store):
    for text in ["go on"] * 2 + ["Always be brief."] + ["Tell me a joke."] * 3:
        serve(store, text)
    await hear(gate.runtime)
    assert [turn.reaction for turn in store.traffic.since(0, 9)] == [None, None, None, "retry", None, None]


async def test_a_message_that_was_sent_before_the_reply_or_by_pawl_is_no_reaction(gate, store):
    first, second = (store.turns.receive("main", "What is the time?") for _ in range(2))
    store.turns.stop("main")
    store.traffic.note(first, reaction=None)
    store.turns.stop("main")
    store.traffic.note(second, reaction=None)
    store.turns.start_live("conversation/main", store.turns.receive("main", "No, wrong.", sender=PAWL))
    await hear(gate.runtime)
    assert [turn.accepted for turn in store.traffic.since(0, 9)] == [None] * 3


async def test_a_thumb_outweighs_a_misread_message(gate, store):
    turn, _ = serve(store)
    serve(store, "No, you were great!")
    await hear(gate.runtime)
    assert store.traffic.since(0, 9)[0].accepted is False
    store.turns.rate(turn, "up", None)
    assert store.traffic.since(0, 9)[0].accepted is True


def test_a_costly_candidate_is_rolled_back(store, draws):
    change = in_canary(store)
    draws(*A_QUARTER)

    def call(turn):
        dear = store.turns.version("conversation/main", turn) == change.candidate
        response = ModelResponse(content=[], stop="done", usage=Usage(input_tokens=400 if dear else 100))
        yield ModelCalled(
            turn=turn,
            round=0,
            model="m",
            request="",
            fingerprint="",
            response=response,
            cost_usd=0,
            seconds=0,
        )

    assert "cost more than 3 times" in until_closed(store, change, events=call).reason


def test_a_candidate_that_is_never_drawn_is_not_accused(store, draws):
    change = in_canary(store, first_share=0.25)
    draws(CONTROL)
    assert until_closed(store, change, 40, rating=down_for(change)).state == "canary"


def test_a_canary_that_runs_out_of_time_asks(store):
    change = in_canary(store)
    age(store, latest_watch(store, change), days=7)
    review(store)
    assert "too few to tell" in adoption.why_ask(store, store.changes.get(change.id))
    assert adoption.adopt(store, change.id).state == "running"


def test_the_owner_is_not_asked_about_a_canary_that_failed_the_only_turn_it_had(store, draws):
    change = in_canary(store)
    draws(CANDIDATE)
    store.traffic.note(serve(store)[0], fault="It crashed.", own_fault=True)
    age(store, latest_watch(store, change), days=7)
    review(store)
    assert store.changes.get(change.id).state == "rolled_back"


def test_an_adopted_version_answers_every_turn_until_a_doubt_and_falls_only_to_a_fair_test(store, draws):
    seed, change = store.incumbent(), noted(store, "a")
    draws(*reversed(A_QUARTER))
    served = [serve(store, rating=down_for(change))[1] for _ in range(4)]
    assert served == [change.candidate] * 3 + [seed]
    assert (latest_watch(store, change).kind, store.incumbent()) == ("recheck", change.candidate)

    assert until_closed(store, change, rating=down_for(change)).state == "rolled_back"
    assert store.incumbent() == seed
    assert f"`pawl rollback {change.candidate[:12]}` brings it back" in told(store)
    assert (store.watches.running(), verify(store.db).problems) == ([], [])


def test_a_bad_week_is_cleared_by_the_recheck(store, draws):
    change = noted(store, "a")
    draws(*reversed(A_QUARTER))
    for _ in range(3):
        serve(store, rating=lambda version: "down")
    for _ in range(120):
        serve(store, rating=lambda version: "down")
        if not store.watches.running("recheck"):
            break
    assert (latest_watch(store, change).outcome, store.incumbent()) == ("passed", change.candidate)
    assert serve(store)[1] == change.candidate


def test_the_owner_can_end_a_recheck(store, draws):
    change = noted(store, "a")
    draws(CONTROL)
    for _ in range(3):
        serve(store, rating=down_for(change))
    adoption.approve(store, change.id, store.home.read_owner_token())
    assert [serve(store, rating=down_for(change))[1] for _ in range(6)] == [change.candidate] * 6
    assert not rollback.on_request(store, store.changes.get(change.id), "")
    assert latest_watch(store, change).outcome == "ended"
    assert [watch.change for watch in store.watches.running("probation")] == [change.id]


def test_a_recheck_that_never_settles_ends_all_the_same(store, draws):
    change = noted(store, "a")
    draws(CANDIDATE)
    for _ in range(4):
        serve(store, rating=down_for(change))
    for outcome in (None, "short"):
        age(store, latest_watch(store, change), days=15)
        review(store)
        assert latest_watch(store, change).outcome == outcome


def test_ratings_that_come_after_the_canary_still_count(store, draws):
    change = in_canary(store, min_turns=6)
    draws(CANDIDATE)
    turns = [serve(store)[0] for _ in range(6)]
    assert adoption.adopt(store, change.id).state == "adopted"
    for turn in turns:
        store.turns.rate(turn, "down", None)
        review_rating(store, turn)
    assert store.incumbent() == change.base


async def test_a_turn_of_pawls_own_is_not_drawn_and_does_not_take_the_blame(gate, store, draws):
    change = in_canary(store)
    draws(CANDIDATE)
    serve(store)
    store.turns.receive("main", "You were restarted.", sender=PAWL)
    woken = store.turns.stop("main")
    serve(store, "No, that's wrong.")
    await hear(gate.runtime)
    assert store.turns.version("conversation/main", woken) == change.base
    assert store.traffic.since(0, 9)[0].reaction == "correction"


def test_a_changed_tool_that_keeps_failing_is_rolled_back_and_another_tool_is_not_its_fault(store):
    change = adopted(store, "a")

    assert until_closed(store, change, 5, events=calling("shell", "No.")).state == "adopted"
    assert "Its tool a ended in an error" in until_closed(store, change, 3, events=calling("a", "No.")).reason


def test_a_probation_ends_only_with_both_time_and_turns(store):
    change = adopted(store, "a")
    age(store, watch := latest_watch(store, change), days=14)
    assert review_watch(store, watch.id).outcome is None
    for _ in range(15):
        serve(store)
    assert latest_watch(store, change).outcome == "passed"
