"""The real anthropic SDK and the seed harness, against a scripted server."""

import contextlib
import socket
import subprocess
import sys
from datetime import timedelta
from unittest.mock import AsyncMock

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as property_settings
from hypothesis import strategies as st

from pawl.agent.models.anthropic_api import AnthropicProvider
from pawl.agent.models.endpoints import Endpoint
from pawl.agent.models.gateways import GatewayCheck
from pawl.base.errors import ModelDenied, ModelUnavailable, SpendRefused
from pawl.base.messages import Message, ModelRequest, Text
from pawl.settings.loading import Settings
from pawl.settings.spend import SpendSettings
from pawl.store.spend.ledger import Reservation
from tests.support.model_server import Answer, Hold, Raw, api_error, events_of, sse, text, tool_call
from workers.models import make_models

HELLO = ModelRequest(messages=[Message(role="user", content=[Text(text="Hello.")])])
TOUCH = tool_call("shell", command="touch ran").content
PRICED = pytest.mark.settings(
    model="priced", spend={"prices": {"priced": {"input": 2, "output": 10, "cache_read": 0.2}}}
)


@pytest.mark.parametrize(
    ("answers", "reply"),
    [
        ([text("Done.", "stop_sequence")], "Done."),
        ([text("Half", "pause_turn"), text("Whole.")], "Whole."),
        ([Answer([*text("Half").content, *TOUCH], "max_tokens")], "Half\n\n[The answer was cut off"),
        (
            [Answer(TOUCH, "refusal", {"stop_details": {"type": "refusal", "explanation": "Not this."}})],
            "The model declined this request. Not this.",
        ),
        ([Answer(TOUCH, "schema_enforcement_failed"), text("Second try.")], "Second try."),
        ([Answer(TOUCH, "schema_enforcement_failed")] * 3, "The model kept giving malformed"),
        ([text("", "model_context_window_exceeded")] * 2, "This request does not fit"),
        ([api_error(400, "invalid_request_error", "prompt is too long"), text("It fits.")], "It fits."),
    ],
)
async def test_every_stop_reason_has_an_outcome_and_only_tool_use_runs_a_tool(
    ask, model, scope, answers, reply
):
    model.answers(*answers)
    assert (await ask("Hi")).text.startswith(reply)
    assert len(model.requests) == len(answers)
    assert not (scope.workspace / "ran").exists()


async def test_a_full_context_is_tried_once_more_without_the_earlier_turns(ask, model):
    await ask("Earlier.")
    model.answers(text("", "model_context_window_exceeded"))
    assert (await ask("Now.")).text == "You said: Now."
    assert [len(request["messages"]) for request in model.requests] == [1, 3, 1]


async def test_requests_stream_and_share_a_cached_prefix(ask, model):
    await ask("First.")
    await ask("Second.")
    first, second = model.requests
    assert (first["system"], first["tools"], first["stream"]) == (second["system"], second["tools"], True)
    assert second["system"][-1]["cache_control"] == second.last[-1]["cache_control"] == {"type": "ephemeral"}


STARTED = next(events_of(text("Hi")))


@pytest.mark.parametrize(
    ("answer", "error", "billed"),
    [
        (api_error(529, "overloaded_error"), ModelUnavailable, False),
        (Raw(502, "<html>Bad gateway</html>"), ModelUnavailable, False),
        (api_error(401, "authentication_error"), ModelDenied, False),
        (
            Raw(
                429,
                '{"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}}',
            ),
            ModelDenied,
            False,
        ),
        (
            Raw(200, sse(STARTED, {"type": "error", "error": {"type": "overloaded_error"}})),
            ModelUnavailable,
            True,
        ),
        (Answer(TOUCH, stop_reason=None), ModelUnavailable, True),
        (text("Hi", "a_reason_from_the_future"), ModelUnavailable, True),
        (Raw(200, ""), ModelUnavailable, False),
        (Raw(200, "event: message_start\ndata: {oops\n\n"), ModelUnavailable, False),
    ],
)
@PRICED
async def test_a_failed_call_is_classified_and_stays_charged_if_it_may_be_billed(
    runtime, model, store, answer, error, billed
):
    model.answers(answer)
    with pytest.raises(error):
        await runtime.model.call(HELLO, "test")
    assert (len(model.requests), store.spend.today_usd() > 0) == (1, billed)


async def test_text_is_handed_over_piece_by_piece(runtime, model):
    model.answers(Answer([*text("One, ").content, *text("two.").content, *TOUCH], "tool_use"))
    pieces = []
    await runtime.model.call(HELLO, "test", on_text=pieces.append)
    assert pieces == ["One, ", "two."]


async def test_retry_after_is_passed_on(runtime, model):
    model.answers(api_error(429, "rate_limit_error", retry_after="17"))
    with pytest.raises(ModelUnavailable) as raised:
        await runtime.model.call(HELLO, "test")
    assert raised.value.retry_after == timedelta(seconds=17)


@pytest.mark.settings(provider={"silence_seconds": 0.2})
async def test_a_silent_server_is_an_outage(runtime, model):
    model.script = hold = Hold(lambda request: True)
    with pytest.raises(ModelUnavailable, match="did not answer in time"):
        await runtime.model.call(HELLO, "test")
    hold.release.set()


async def test_a_dead_server_is_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ModelUnavailable, match=f"Cannot reach the model server at {address}"):
            await AnthropicProvider(Endpoint("any", f"http://user:password@{address}", 5), "key").complete(
                HELLO, 5
            )


@pytest.mark.settings(provider={"api_key": "sk-the-key"})
async def test_the_key_is_scrubbed_from_an_error(runtime, model):
    model.answers(api_error(401, "authentication_error", "sk-the-key is not valid"))
    with pytest.raises(ModelDenied, match=r"\[key\] is not valid"):
        await runtime.model.call(HELLO, "test")


async def test_the_sdk_does_not_send_a_key_that_it_finds_by_itself(model, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "sk-ambient")
    await AnthropicProvider(Endpoint("any", model.url, 5), "given").complete(HELLO, 5)
    assert "sk-ambient" not in str(model.headers[0])


@PRICED
async def test_the_worst_case_is_reserved_before_the_call_and_settled_after(runtime, model, store):
    during = []
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 10_000, "cache_creation_input_tokens": 2000}
    model.script = lambda request: during.append(store.spend.today_usd()) or Answer([], usage=usage)
    cost_usd = (await runtime.model.call(HELLO, "test")).cost_usd
    assert during[0] > 8192 * 10 / 1e6
    assert (
        store.spend.today_usd()
        == pytest.approx(cost_usd)
        == (1000 * 2 + 10_000 * 0.2 + 2000 * 2.5 + 10 * 10) / 1e6
    )


def test_an_unknown_model_is_never_free_unless_it_is_on_loopback():
    assert Settings(model="unknown").price is None
    assert Settings(model="unknown", provider={"base_url": "http://localhost:1"}).price.output == 0


@pytest.mark.parametrize(("owned_by", "is_paid"), [("llamacpp", False), ("vllm", False), ("openai", True)])
async def test_an_unknown_model_on_loopback_is_free_only_if_its_server_runs_it(
    store, model, owned_by, is_paid
):
    model.owned_by, server = owned_by, {"protocol": "anthropic", "base_url": model.url}
    model.script = lambda request: Answer([], usage={"input_tokens": 1000})
    given = {"model": "smart", "provider": server, "models": {"spare": {**server, "model": "smart"}}}
    costs = [(await each.call(HELLO, "test")).cost_usd for each in make_models(Settings(**given), store)]
    assert costs == [pytest.approx((1000 * 4 + 10 * 20) / 1e6 * is_paid)] * 2
    assert len(store.notices.unseen()) == is_paid
    capped = make_models(Settings(**given, spend={"daily_usd": 0}), store)[0]
    with pytest.raises(SpendRefused) if is_paid else contextlib.nullcontext():
        await capped.call(HELLO, "test")
    priced = Settings(**given, spend={"prices": {"smart": {"input": 0, "output": 0}}})
    assert (await make_models(priced, store)[0].call(HELLO, "test")).cost_usd == 0


@pytest.mark.parametrize(("afterwards", "is_paid"), [(None, True), (True, False)])
async def test_a_server_that_does_not_say_what_it_is_is_never_charged_without_a_word(
    store, model, monkeypatch, afterwards, is_paid
):
    monkeypatch.setattr(GatewayCheck, "_is_engine", AsyncMock(side_effect=[None, afterwards]))
    settings = Settings(model="smart", provider={"protocol": "anthropic", "base_url": model.url})
    called = await make_models(settings, store)[0].call(HELLO, "test")
    assert (called.cost_usd > 0, len(store.notices.unseen())) == (is_paid, is_paid)


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("claude-sonnet-5-6", 10),
        ("anthropic/claude-sonnet-5.6", 10),
        ("us.anthropic.claude-haiku-5-5-20261001-v1:0", 2.5),
        ("gpt-6", 20),
        ("gpt-oss:20b", 0),
    ],
)
def test_a_model_that_is_sold_has_a_price_behind_a_gateway_on_loopback(store, name, output):
    server = {"protocol": "openai", "base_url": "http://127.0.0.1:1"}
    settings = Settings(model=name, provider=server, models={"spare": {**server, "model": name}})
    assert [each.price.output for each in make_models(settings, store)] == [output, output]


@property_settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)
@given(st.lists(st.tuples(st.floats(0, 0.3), st.none() | st.floats(0, 1)), max_size=6))
def test_no_run_of_reservations_passes_the_cap(store, calls):
    cap = store.spend.today_usd() + 0.5
    for worst, share_used in calls:
        reservation = Reservation.of(worst, "chat", "any", "test")
        try:
            store.spend.reserve(reservation, SpendSettings(daily_usd=cap))
        except SpendRefused:
            continue
        assert store.spend.today_usd() <= cap + 1e-6
        if share_used is not None:
            store.spend.settle(reservation, worst * share_used)


def test_a_worker_starts_without_importing_a_vendors_sdk():
    code = "import sys, workers.worker; print({'anthropic', 'openai'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
