"""The ledger's caps and shares, as model calls meet them."""

import asyncio
import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from pawl.agent.calls import Round, Used
from pawl.agent.context import RoundAccess
from pawl.agent.models import routing
from pawl.base.errors import ChangeCapReached, DailyCapReached, SpendRefused
from pawl.base.messages import Message, ModelRequest, Text
from pawl.cli import app
from pawl.settings.spend import SpendSettings
from pawl.store.conversations.people import OWNER, PAWL, SCHEDULER, guest
from pawl.store.db.schema import spend_totals
from pawl.store.record.events import TurnStarted
from pawl.store.spend.ledger import Reservation, today
from pawl.store.store import Store
from tests.support.model_server import Answer, Raw, events_of, sse, text

HELLO = ModelRequest(messages=[Message(role="user", content=[Text(text="Hello.")])])


def priced(max_tokens=10, **caps):
    """Ten cents a call, whatever is asked."""
    prices = {"priced": {"input": 0, "output": 10_000}}
    return pytest.mark.settings(
        model="priced", provider={"max_tokens": max_tokens}, spend={"prices": prices, **caps}
    )


@pytest.fixture
def calls_until_refused(runtime, store):
    async def run(stream, sender=OWNER):
        turn = f"{sender.role}-{sender.person}"
        store.record.open_stream(stream, "live")
        started = TurnStarted(turn=turn, version=store.incumbent(), text="Hi", sender=sender)
        store.record.append(stream, started, key=f"{turn}:start")
        round_ = Round(
            runtime, RoundAccess(stream, store.home.workspace, []), store.incumbent(), turn, 0, Used()
        )
        for count in range(50):
            try:
                await routing.call_model(round_, "chat", HELLO, None)
            except SpendRefused as refusal:
                return count, refusal
        pytest.fail("No cap was met.")

    return run


@priced(daily_usd=1)
async def test_nothing_else_can_use_up_the_money_for_the_owners_chat(calls_until_refused, store):
    for stream, sender, calls, setting in (
        ("change-1/trial", OWNER, 5, "improvement_share"),
        ("eval-1/case", OWNER, 0, "improvement_share"),
        ("conversation/main", SCHEDULER, 2, "scheduled_share"),
        ("conversation/main", PAWL, 0, "scheduled_share"),
        ("conversation/main", guest("ann"), 1, "guests_share"),
        ("conversation/other", guest("bob"), 0, "guests_share"),
        ("conversation/main", OWNER, 2, "daily_usd"),
    ):
        count, refusal = await calls_until_refused(stream, sender)
        assert (count, type(refusal), f"`spend.{setting}`" in str(refusal)) == (calls, DailyCapReached, True)
    assert store.spend.today_usd() == 1


@priced(change_usd=0.3)
async def test_a_changes_cap_covers_all_its_steps_and_days_and_no_other_change(calls_until_refused, store):
    assert (await calls_until_refused("change-1/proposal"))[0] == 3
    store.db.execute(update(spend_totals).values(day="2000-01-01"))
    count, refusal = await calls_until_refused("change-1/trial")
    assert (count, type(refusal), "spend.change_usd" in str(refusal)) == (0, ChangeCapReached, True)
    assert (await calls_until_refused("change-10/trial"))[0] == 3


@priced(max_tokens=40, daily_usd=1)
async def test_f15_calls_at_once_never_pass_the_cap_nor_crowd_each_other_out(runtime, model, store):
    """Each holds 40 cents and costs ten, so seven fit."""
    seen = []
    model.script = lambda request: seen.append(store.spend.today_usd())
    calls = [runtime.model.call(HELLO, "test", purpose="chat") for _ in range(12)]
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert sum(isinstance(outcome, DailyCapReached) for outcome in outcomes) == 5
    assert (len(seen), store.spend.today_usd()) == (7, 0.7)
    assert max(seen) <= 1


def test_f15_workers_that_share_the_database_share_the_cap(store):
    def worker(_):
        own, granted = Store.open(store.home), 0
        with contextlib.closing(own.db), contextlib.suppress(DailyCapReached):
            while granted < 50:
                own.spend.reserve(Reservation.of(0.25, "chat", "any", "test"), SpendSettings())
                granted += 1
        return granted

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(worker, range(4))) == 20


@priced(max_tokens=40)
async def test_f15_an_answer_with_no_usage_is_not_free(runtime, model, store):
    events = sse(*events_of(Answer(text("Hi").content, usage={"input_tokens": 0})))
    model.answers(Raw(200, events.replace('"output_tokens": 10', '"output_tokens": 0')))
    assert (await runtime.model.call(HELLO, "test")).cost_usd == store.spend.today_usd() == 0.4


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_reservation_takes_no_more_steps_as_the_record_grows(store):
    def steps():
        counted = []
        with store.db.transaction() as connection:
            sqlite = connection.connection.driver_connection
            sqlite.set_progress_handler(lambda: counted.append(1), 1)
            store.spend.reserve(Reservation.of(1e-6, "improvement", "any", "change-1/a"), SpendSettings())
            sqlite.set_progress_handler(None, 1)
        return len(counted)

    steps()
    at_first = steps()
    with store.db.transaction() as connection:
        for _ in range(30):
            steps()
        earlier = {"purpose": "improvement", "model": "any", "micro_usd": 1}
        connection.execute(
            spend_totals.insert(),
            [{**earlier, "day": f"{n}-01-01", "change": f"change-{n}"} for n in range(1000, 2000)],
        )
    assert steps() < at_first * 1.2


def test_init_states_the_caps_and_spend_shows_where_the_money_went(store):
    def pawl(*arguments):
        return CliRunner().invoke(app, arguments, env={"PAWL_HOME": str(store.home.path)}).stdout

    assert "$5.00 a day and $10.00 a change" in pawl("init")
    store.spend.reserve(Reservation.of(0.5, "improvement", "any", "change-1/trial"), SpendSettings())
    store.db.execute(update(spend_totals).values(day="2000-01-01"))
    store.spend.reserve(Reservation.of(1, "improvement", "any", "change-1/trial"), SpendSettings())
    store.spend.reserve(Reservation.of(0.25, "guests", "other", "conversation/main"), SpendSettings())

    facts = json.loads(pawl("spend", "--json"))
    assert (facts["day"], facts["usd"], facts["changes"]) == (str(today()), 1.25, {"change-1": 1.5})
    assert facts["models"] == {"any": 1, "other": 0.25}
    assert facts["purposes"]["guests"] == {"usd": 0.25, "cap_usd": 0.5}
    assert "$1.25 of $5.00" in pawl("spend")
