import contextlib

import pytest
from prometheus_client.parser import text_string_to_metric_families

from evals.gate import threshold
from evals.trial import lifetime
from pawl.base.errors import ModelUnavailable
from pawl.base.messages import Message, ModelRequest, ModelResponse, Text, Usage
from pawl.store.channels.registry import Channels
from pawl.store.conversations.actions import Actions
from pawl.store.conversations.people import Address, guest
from pawl.store.db import counters
from pawl.store.record.events import ModelCalled, Replied, ToolFinished
from pawl.store.record.events.memory import Heard
from pawl.store.spend.ledger import Reservation
from pawl.store.store import Store
from pawl.views.metrics import exposition
from tests.support.model_server import api_error
from workers.models import make_models

MAIN = "conversation/main"


def scrape(store, settings):
    """By name, then the values of the labels in the order of their names."""
    return {
        (
            sample.name.removeprefix("pawl_"),
            *(value for _, value in sorted(sample.labels.items())),
        ): sample.value
        for family in text_string_to_metric_families(exposition(store, settings))
        for sample in family.samples
    }


def called(**fields):
    response = ModelResponse(content=[], stop="done", usage=Usage(input_tokens=100, output_tokens=7))
    fixed = {"turn": "t", "round": 0, "request": "", "fingerprint": "", "cost_usd": 0.25, "seconds": 2}
    return ModelCalled(model='a "model"\n', response=response, **fixed, **fields)


def finished(name, **fields):
    return ToolFinished(turn="t", round=0, call_id="", name=name, content="", **fields)


def answer(store, reply_to=None):
    turn = store.turns.receive("main", "Hello.", reply_to=reply_to)
    store.turns.start_live(MAIN, turn)
    for _ in range(2):  # As a retried round does.
        store.record.append(MAIN, called(), f"{turn}:model")
        store.record.append(MAIN, finished("shell", is_error=True), f"{turn}:tool")
        store.turns.end(MAIN, Replied(turn=turn, text="Hello."))
    return turn


async def test_another_process_reads_each_thing_counted_once(store, settings, model):
    Channels(store).add("chat", "webhook", {})
    turn = answer(store, Address(channel="chat", to="me"))
    store.turns.rate(turn, "down", None)
    store.turns.receive("theirs", "Hello.", sender=guest("ann"))
    store.turns.stop("theirs")
    store.turns.receive("main", "Unanswered.")
    store.record.append(MAIN, finished("made_up", is_error=True, ran=False))
    store.record.open_stream("episode", "sealed")
    for payload in (called(), called(shared=True), finished("of_a_case")):
        store.record.append("episode", payload)
    store.spend.reserve(Reservation.of(1.5, "improvement", "m", "episode"), settings.spend)
    store.changes.request("owner", "Queued.")
    store.changes.advance(store.changes.request("owner", "Asks.").id, state="awaiting_approval")
    Actions(store).ask("main", turn, "shell", {})
    lifetime.charge(store, "trial", False)
    model.answers(api_error(529, "overloaded_error"))
    with pytest.raises(ModelUnavailable):
        request = ModelRequest(messages=[Message(role="user", content=[Text(text="Hello.")])])
        await make_models(settings, store)[0].call(request, MAIN)

    other = Store.open(store.home)
    with contextlib.closing(other.db):
        seen = scrape(other, settings)

    name = called().model
    expected = {
        ("turns_total", "replied", "owner"): 1,
        ("turns_total", "stopped", "guest"): 1,
        ("turns_total", "outage", "owner"): 0,
        ("turn_duration_seconds_bucket", "3600.0"): 2,
        ("turn_duration_seconds_count",): 2,
        ("feedback_total", "down"): 1,
        ("model_calls_total", name, "live"): 1,
        ("model_calls_total", name, "sealed"): 1,
        ("model_tokens_total", name, "live", "output"): 7,
        ("model_cost_usd_total", name, "live"): 0.25,
        ("model_errors_total", "ModelUnavailable", settings.model): 1,
        ("tool_calls_total", "error", "shell"): 1,
        ("tool_calls_total", "invalid", "(unknown)"): 1,
        ("spend_today_usd",): 1.5,
        ("purpose_spend_today_usd", "improvement"): 1.5,
        ("purpose_spend_daily_cap_usd", "improvement"): 2.5,
        ("changes", "running"): 1,
        ("waiting_for_owner", "change"): 1,
        ("waiting_for_owner", "action"): 1,
        ("error_budget_used_ratio",): 1 / 7,
        ("error_budget_next_threshold",): threshold(0.1, 2, 0),
        ("queue_depth", "turns"): 1,
        ("queue_depth", "changes"): 1,
        ("queue_depth", "deliveries"): 1,
        ("process_ready", "worker"): 0,
        ("channel_connected", "chat"): 0,
    }
    assert {key: seen.get(key) for key in expected} == expected
    assert seen["oldest_unanswered_seconds",] > 0
    assert not {"made_up", "of_a_case"} & {label for key in seen for label in key}


def test_the_readers_calls_spend_and_backlog_are_counted(store, settings):
    store.record.publish(
        MAIN, Heard(turn=store.turns.receive("main", "Hi."), label="rule", calls=[called()] * 2)
    )
    store.spend.reserve(Reservation.of(0.25, "hearing", "m", "rules"), settings.spend)
    seen = scrape(store, settings)
    assert (seen["model_calls_total", called().model, "live"], seen["queue_depth", "readings"]) == (2, 1)
    assert seen["purpose_spend_today_usd", "hearing"] == 0.25


def test_an_agent_cannot_make_series_without_end(store, settings, monkeypatch):
    monkeypatch.setattr(counters, "MAX_SERIES", 2)
    for name in "abcdea":
        store.record.append("root", finished(name))
    tools = {key[2]: count for key, count in scrape(store, settings).items() if key[0] == "tool_calls_total"}
    assert tools == {"a": 2, "b": 1, "(other)": 3}


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_scrape_does_no_more_work_on_a_longer_record(store, settings):
    def steps_after(turns):
        steps = []
        with store.db.transaction() as connection:
            for _ in range(turns):
                answer(store, Address(channel="chat", to="me"))
                store.spend.reserve(Reservation.of(0.01, "chat", "m", MAIN), settings.spend)
            for entry in store.unheard.all():
                store.unheard.remove(entry)
            store.outbox.abandon("chat", "Nobody listens.")
            sqlite = connection.connection.driver_connection
            sqlite.set_progress_handler(lambda: steps.append(1), 1)
            exposition(store, settings)
            sqlite.set_progress_handler(None, 1)
        return len(steps)

    Channels(store).add("chat", "webhook", {})
    short = steps_after(1)
    # A walk takes several steps of SQLite's machine for each row.
    assert 0 < steps_after(20) < short + 20
