"""The real openai SDK, against a scripted server."""

from datetime import timedelta

import pytest

from pawl.agent.models.model import DISCARD
from pawl.base.errors import ModelDenied, ModelUnavailable
from pawl.base.messages import Message, ModelRequest, Opaque, Text, ToolResult, ToolUse, Usage
from tests.support.chat_server import ChatServer, call_part, chat_error, chunks
from tests.support.model_server import Hold, Raw

HELLO = ModelRequest(messages=[Message(role="user", content=[Text(text="Hello.")])])
PRICED = {"model": "priced", "spend": {"prices": {"priced": {"input": 2, "output": 10, "cache_read": 0.2}}}}
pytestmark = pytest.mark.settings(**PRICED, provider={"protocol": "openai"})


@pytest.fixture
def model():
    server = ChatServer()
    yield server
    server.close()


async def test_a_turn_calls_a_tool_and_gets_its_result(ask, model):
    assert (await ask('call shell {"command": "echo $((6 * 7))"}')).text.strip() == "Heard: 42"
    assert [message["role"] for message in model.requests[1]["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
    ]
    assert "shell" in [tool["function"]["name"] for tool in model.requests[0]["tools"]]


async def test_text_streams_and_cached_tokens_are_charged_as_such(runtime, model, store):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 900}}
    model.answers(
        chunks({"role": "assistant", "content": ""}, {"content": "A"}, {"content": "B"}, usage=usage)
    )
    pieces = []
    called = await runtime.model.call(HELLO, "test", on_text=pieces.append)
    assert (pieces, called.response.content) == (["A", "B"], [Text(text="AB")])
    assert called.response.usage == Usage(input_tokens=100, cache_read_tokens=900, output_tokens=10)
    assert store.spend.today_usd() == pytest.approx((100 * 2 + 900 * 0.2 + 10 * 10) / 1e6)


async def test_calls_are_put_together_however_the_server_sends_them(runtime, model):
    one, two = '{"n": 1}', '{"n": 2}'
    interleaved = [
        call_part("f", one[:3], index=0, id="a"),
        call_part("g", two[:3], index=1, id="b"),
        call_part(None, one[3:], index=0),
        call_part(None, two[3:], index=1),
    ]
    for parts in (
        interleaved,
        [call_part("f", one, index=0, id="same"), call_part("g", two, index=0, id="same")],
        [call_part("f", {"n": 1}), call_part("g", {"n": 2})],
    ):
        model.answers(chunks(*parts))
        response = (await runtime.model.call(HELLO, "test")).response
        assert [(call.name, call.input) for call in response.content] == [("f", {"n": 1}), ("g", {"n": 2})]
        assert (response.stop, len({call.id for call in response.content})) == ("tool_use", 2)


async def test_only_a_whole_call_is_handed_on(runtime, model):
    for answer, stop in (
        (chunks(call_part("f", "{}"), finish="length"), "cut_off"),
        (chunks(call_part("f", "{}"), finish="content_filter"), "refused"),
        (chunks({"refusal": "Not this."}), "refused"),
        (chunks(call_part("f", '{"n": '), finish="tool_calls"), "malformed"),
        (chunks(call_part("f", "[1]"), finish="tool_calls"), "malformed"),
        (chunks(call_part("f", '{"n": NaN}'), finish="tool_calls"), "malformed"),
        (chat_error(400, "context_length_exceeded"), "context_full"),
    ):
        model.answers(answer)
        response = (await runtime.model.call(HELLO, "test")).response
        assert (response.stop, response.content) == (stop, [])


async def test_a_failed_call_is_classified_and_stays_charged_if_it_may_be_billed(runtime, model, store):
    failures = [
        (chat_error(429, "rate_limit_exceeded"), ModelUnavailable, False),
        (Raw(502, "<html>Bad gateway</html>"), ModelUnavailable, False),
        (chat_error(401, "invalid_api_key"), ModelDenied, False),
        (chat_error(429, "insufficient_quota"), ModelDenied, False),
        (chat_error(404, "model_not_found"), ModelDenied, False),
        (Raw(307, "", {"location": f"{model.url}/elsewhere"}), ModelDenied, False),
        (chunks({"content": "Half"}, finish=None), ModelUnavailable, True),
        (chunks(finish=None, then=[{"error": {"message": "Overloaded."}}]), ModelUnavailable, False),
        (Raw(200, "data: {oops\n\n"), ModelUnavailable, False),
        (Raw(200, "data: [1]\n\n"), ModelUnavailable, False),
        (chunks({"content": "Hi"}, usage={"prompt_tokens": -5}), ModelUnavailable, True),
    ]
    for answer, error, billed in failures:
        model.answers(answer)
        before = store.spend.today_usd()
        with pytest.raises(error):
            await runtime.model.call(HELLO, "test")
        assert (store.spend.today_usd() > before) == billed, answer
    assert len(model.requests) == len(failures)


async def test_retry_after_is_passed_on(runtime, model):
    model.answers(chat_error(429, retry_after="17"))
    with pytest.raises(ModelUnavailable) as raised:
        await runtime.model.call(HELLO, "test")
    assert raised.value.retry_after == timedelta(seconds=17)


async def test_the_text_of_an_answer_that_comes_to_nothing_is_taken_back(runtime, model):
    model.answers(chunks({"content": "Half"}, finish=None), chunks({"content": "Bad"}, call_part("f", "{")))
    pieces = []
    with pytest.raises(ModelUnavailable):
        await runtime.model.call(HELLO, "test", on_text=pieces.append)
    await runtime.model.call(HELLO, "test", on_text=pieces.append)
    assert pieces == ["Half", DISCARD, "Bad", DISCARD]


async def test_f15_a_server_that_reports_no_usage_is_not_free(runtime, model):
    model.answers(chunks({"content": "word " * 60}, usage=None))
    usage = (await runtime.model.call(HELLO, "test")).response.usage
    assert usage.input_tokens > 0
    assert usage.output_tokens >= 60


@pytest.mark.settings(provider={"protocol": "openai", "silence_seconds": 0.2})
async def test_a_silent_server_is_an_outage(runtime, model):
    model.script = hold = Hold(lambda request: True)
    with pytest.raises(ModelUnavailable, match="did not answer in time"):
        await runtime.model.call(HELLO, "test")
    hold.release.set()


async def test_f12_a_history_that_others_wrote_is_made_fit_and_keeps_its_prefix(runtime, model):
    def exchange(*ids):
        calls = [ToolUse(id=id_, name="no such.tool", input={}) for id_ in ids]
        results = [ToolResult(tool_use_id=id_, content=str(n)) for n, id_ in enumerate(ids)]
        return [Message(role="assistant", content=calls), Message(role="user", content=results)]

    thought = Opaque(provider="anthropic", block={"type": "thinking", "signature": "signed"})
    history = [
        *HELLO.messages,
        Message(role="assistant", content=[thought, Text(text=" ")]),
        *HELLO.messages,
        *exchange("toolu_01" + "x" * 80, "same", "same"),
    ]
    for messages in (history, history + exchange("same", "")):
        assert (await runtime.model.call(ModelRequest(messages=messages), "test")).response.stop == "done"
    short, long = (request["messages"] for request in model.requests)
    assert long[: len(short)] == short
    assert [call["id"] for call in short[1]["tool_calls"]] == [each["tool_call_id"] for each in short[2:]]
    assert "signed" not in str(long)


@pytest.mark.settings(provider={"protocol": "openai", "secret": "key"})
async def test_the_key_is_read_from_the_vault_for_each_call_and_is_all_that_is_sent(
    runtime, model, store, monkeypatch
):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-ambient")
    store.vault.put("key", "sk-for-another", ["provider:other"])
    with pytest.raises(ModelDenied, match="--for provider:main"):
        await runtime.model.call(HELLO, "test")

    store.vault.put("key", "sk-the-first", ["provider:main"])
    await runtime.model.call(HELLO, "test")
    store.vault.put("key", "sk-the-second", ["provider:main"])
    model.answers(chat_error(401, message="sk-the-second is not valid"))
    with pytest.raises(ModelDenied, match=r"\[key\] is not valid. Check the secret key"):
        await runtime.model.call(HELLO, "test")
    assert [sent["authorization"] for sent in model.headers] == [
        "Bearer sk-the-first",
        "Bearer sk-the-second",
    ]
    assert "ambient" not in str(model.headers[0])
