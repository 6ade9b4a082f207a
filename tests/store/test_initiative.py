import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from pawl.agent.models.meter import Bill, Meter
from pawl.base.errors import BadInput, DailyCapReached, SpendRefused
from pawl.settings.spend import SpendSettings
from pawl.store.changes.evidence import Evidence, Tally
from pawl.store.changes.initiative import digest, pace
from pawl.store.changes.initiative.campaigns import AMBIENT, Attempt, Campaign
from pawl.store.changes.initiative.orders import QuietHours
from pawl.store.changes.weaknesses import Weakness
from pawl.store.record.events import Replied
from pawl.store.spend.ledger import Reservation

NOON = datetime(2030, 3, 9, 12, tzinfo=UTC)


def attempt(outcome=None, kind="change", name="change-1", campaign=AMBIENT, **more):
    return Attempt(id=name, campaign=campaign, kind=kind, outcome=outcome, ended=outcome and NOON, **more)


def around_now():
    now = datetime.now(UTC)
    return QuietHours.parse(f"{now - timedelta(hours=1):%H:%M}-{now + timedelta(hours=1):%H:%M}", "UTC")


def reserve(store, stream, usd):
    store.spend.reserve(wanted := Reservation.of(usd, "improvement", "model", stream), SpendSettings())
    return wanted


@pytest.mark.parametrize(
    ("hours", "now", "until"),
    [
        ("22:00-07:00", "2030-03-09T02:59", None),
        ("22:00-07:00", "2030-03-09T03:00", "2030-03-09T12:00"),
        ("22-7", "2030-03-09T12:00", None),
        ("22-7", "2030-03-10T03:00", "2030-03-10T11:00"),  # The clocks go forward.
        ("1:00-2:30", "2030-03-10T06:30", "2030-03-10T07:00"),  # There is no 2:30 that night.
        ("9-17", "2030-03-09T15:00", "2030-03-09T22:00"),
    ],
)
def test_quiet_hours_follow_the_clock_of_their_zone(hours, now, until):
    found = QuietHours.parse(hours, "America/New_York").until(datetime.fromisoformat(f"{now}Z"))
    assert found == (until and datetime.fromisoformat(f"{until}Z"))


@pytest.mark.parametrize("hours", ["", "night", "22:00", "24:00-07:00", "10pm-7am", "7-7", "1:60-3"])
def test_bad_quiet_hours_are_refused(hours):
    with pytest.raises(BadInput):
        QuietHours.parse(hours, "UTC")


def test_the_back_off_doubles_and_ends_with_a_gain_or_new_orders():
    def minutes(attempts, ordered_at=NOON - timedelta(days=1)):
        hold = pace.back_off(attempts, ordered_at, NOON)
        return hold and (hold.until - NOON) / timedelta(minutes=1)

    miss, measured = attempt("no_gain"), attempt("gain", "measure")
    assert [minutes([miss] * n) for n in (0, 1, 2, 3, 500)] == [None, 15, 30, 60, 1440]
    assert minutes([attempt("error"), measured, miss, attempt("interrupted")]) == 30
    assert minutes([miss, miss, attempt("gain")]) is None
    assert minutes([miss], ordered_at=NOON) is None
    assert minutes([attempt("capped")]) == 720


def test_a_weakness_is_given_up_whatever_the_outcomes_until_its_evidence_has_doubled():
    def shown_by(turns):
        return Weakness(id="w", kind="complaint", summary="s", goal="g", weight=1, turns=list(turns))

    made = [attempt(each, weakness="w", evidence=list("abcd")) for each in ["gain", "error"] * 6]
    assert not pace.is_hopeless(shown_by("abcd"), made[1:])
    assert pace.is_hopeless(shown_by("abcdefg"), made)
    assert not pace.is_hopeless(shown_by("abcdefgh"), made)
    assert not pace.is_hopeless(shown_by("abcd").model_copy(update={"cases": list("efgh")}), made)
    for kind, for_ever in (("change", False), ("write_cases", True)):
        held = [attempt("interrupted", kind, weakness="w", evidence=["a"])] * pace.MOST_ATTEMPTS
        assert pace.is_hopeless(shown_by("a"), held) == for_ever


def test_the_ledger_holds_all_of_the_loops_work_to_its_budget_and_nobody_elses(store):
    store.campaigns.order(on=True, daily_usd=0.5)
    store.campaigns.begin(Campaign(id="improve-1", budget_usd=0.2))
    store.campaigns.keep(attempt(name="change-2", campaign="improve-1"))
    reserve(store, "change-2/proposal", 0.2)
    with pytest.raises(SpendRefused, match="reached the budget"):
        reserve(store, "change-2/trial/case", 0.000001)

    for name in ("practice-1", "cases-1"):
        store.campaigns.keep(attempt(name=name))
    with pytest.raises(DailyCapReached, match="other work"):
        reserve(store, "cases-1", 0)
    store.campaigns.update("improve-1", end="budget")
    running = reserve(store, "practice-1/case/version", 0.4)
    with pytest.raises(DailyCapReached, match="--daily-usd"):
        reserve(store, "cases-1", 0.2)
    store.spend.check(Reservation.of(0.2, "improvement", "model", "cases-1"), SpendSettings(), [running])
    store.spend.settle(running, 0.3)
    reserve(store, "cases-1", 0.2)
    reserve(store, "change-of-the-owner/proposal", 1)
    limits, now = store.spend.limits, datetime.now(UTC)
    assert (limits.today(now).usd, limits.tab("practice-1").usd) == (0.5, 0.3)
    assert limits.today(now + timedelta(days=1)).usd == 0


async def test_minutes_quiet_hours_and_the_owners_changes_hold_a_free_model(store):
    meter = Meter(store.spend, SpendSettings(), store.tallies.write)

    async def is_held():
        try:
            async with meter.hold(0, Bill("improvement"), "model", "practice-1/case"):
                return False
        except DailyCapReached:
            return True

    store.campaigns.keep(attempt(name="practice-1"))
    store.campaigns.order(on=True, daily_minutes=1e-9)
    assert [await is_held(), await is_held()] == [False, True]
    store.campaigns.order(daily_minutes=60, quiet_hours=around_now())
    assert await is_held()
    store.campaigns.order(quiet_hours=None)
    change = store.changes.request("owner", "Mine first.")
    assert await is_held()
    store.changes.conclude(change.id, "cancelled", "Never mind.")
    assert not await is_held()


async def test_the_loop_waits_for_a_live_turn_but_not_within_an_episode(store):
    limits = store.spend.limits
    store.campaigns.keep(attempt(name="practice-1"))
    async with limits.episode("practice-1"):
        turn = store.turns.receive("main", "Hello.")
        await limits.give_way("practice-1/case")
    await limits.give_way("change-of-the-owner/trial")
    waiting = asyncio.create_task(limits.give_way("practice-1/case"))
    await asyncio.sleep(0)
    assert not waiting.done()
    store.turns.end("conversation/main", Replied(turn=turn, text="Hello."))
    await waiting


async def test_a_turn_that_sleeps_holds_the_loop_up_once_and_not_before_every_call(store, monkeypatch):
    store.campaigns.keep(attempt(name="practice-1"))
    store.turns.receive("main", "Wait for an hour.")
    monkeypatch.setattr("pawl.store.changes.initiative.limits.LONGEST_YIELD", timedelta(seconds=0.05))
    await store.spend.limits.give_way("practice-1/case")
    monkeypatch.setattr("asyncio.sleep", None)
    await store.spend.limits.give_way("practice-1/case")


def test_a_digest_is_sent_once_for_each_turn_of_events_and_holds_no_sealed_figure(store):
    def sent(now):
        digest.send_if_due(store, now)
        return "".join(store.notices.take_unseen())

    now = datetime.now(UTC)
    store.campaigns.keep(attempt("gain", "measure", "practice-1", detail="Ran 9 practice cases."))
    assert not sent(now)
    assert "Ran 9 practice" in sent(now + timedelta(hours=25))

    change = store.changes.request("agent", "Multiply.")
    made = store.campaigns.keep(attempt("gain", name=change.id, weakness="w", summary="It cannot multiply."))
    reserve(store, f"{change.id}/trial", 0.37)
    sealed = Tally(cases=731, wins=613, losses=0, incumbent=0.11, candidate=0.93)
    evidence = Evidence(model="m", sealed=sealed, e_value=4242, threshold=70)
    store.changes.advance(change.id, state="canary", evidence=evidence, base=store.incumbent())
    store.campaigns.order(quiet_hours=around_now())
    assert not sent(now)
    store.campaigns.order(quiet_hours=None)
    assert f"pawl reject {change.id}" in sent(now)
    assert not sent(now)

    store.changes.advance(change.id, state="running")
    store.changes.conclude(change.id, "adopted", "Proved better on sealed cases.")
    notice, shown = sent(now), digest.text(store, [made], sealed=True)
    for words in (
        "It cannot multiply.",
        "Proved better",
        f"pawl rollback --only {change.id}",
        "at most $0.50",
    ):
        assert words in notice
    for figure in (" 731 ", "93%", "4,242", "$0.37"):
        assert figure in shown and figure not in notice
    assert not sent(now + timedelta(days=9))
