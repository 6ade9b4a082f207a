"""`Model`, which every model call goes through: it reserves the worst-case cost, calls, and settles."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol

from pawl.agent import genai, tracing
from pawl.agent.models import blame, pictures
from pawl.agent.models.health import Health
from pawl.agent.models.meter import BYTES_A_TOKEN, Bill, Meter
from pawl.base.encoding import canonical, digest
from pawl.base.errors import ModelError, ModelRejected, SpendRefused
from pawl.base.messages import ModelRequest, ModelResponse, ToolUse, Usage
from pawl.settings.models import MAIN
from pawl.settings.spend import DEAREST, PRESUMED_FREE, Price, Purpose
from pawl.settings.weights import Base
from pawl.store.record.artifacts import Artifacts
from pawl.store.record.events import ModelCalled

PROVIDER_PREAMBLE_TOKENS = 1000
"""Room for what a provider adds to a prompt, such as its instructions on tool use."""
SCORED_CONTROLS = 3
"""Control requests sent when a rejection would be scored, so that a flaky server is not blamed on the request."""

OnText = Callable[[str], None] | None
"""Is given the text of an answer piece by piece, as it comes, and `DISCARD` if that text is void after all."""
DISCARD = ""
"""Tells the listener to drop the current call's text so far. No real piece is empty."""


class Provider(Protocol):
    async def complete(
        self, request: ModelRequest, max_tokens: int, on_text: OnText = None, bill: Bill | None = None
    ) -> ModelResponse:
        """One attempt. Raises a `ModelError`."""


class AdaptedRequest(ModelRequest, frozen=True):
    """A request for a LoRA adapter. No harness can make one. Only its digest and fingerprint include an adapter."""

    adapter: str


@dataclass(frozen=True)
class Model:
    name: str
    endpoint: str
    provider: Provider
    price: Price | None
    max_tokens: int
    context_tokens: int
    meter: Meter
    alias: str = MAIN
    """The owner's name for it."""
    weight: float = 1
    """Its price, as a multiple of the main model's."""
    health: Health = field(default_factory=Health, compare=False)
    base: Base | None = None
    """Set if it can be given an adapter."""
    adapter: str | None = None
    """The LoRA adapter of the version that is calling."""
    vendor: str = "anthropic"
    effort: str | None = None
    long_answer_tokens: int = 0
    """The limit for a second try at an answer that `max_tokens` cut off."""
    small: bool = False
    """Whether it is a small model, which a long list of tools confuses."""
    embedded: bool = False
    vision: bool = True
    artifacts: Artifacts | None = field(default=None, compare=False)
    """Where the bytes of pictures are."""
    on_failure: Callable[[str, ModelError], None] | None = field(default=None, compare=False)
    """Is given its label and the error of each call that its server fails."""
    checked_price: Callable[[bool], Awaitable[Price]] | None = field(default=None, compare=False)
    """Gives what a call is charged, if `price` is only presumed. It is told whether the server has answered."""

    @property
    def label(self) -> str:
        """A name that tells it from the same model on another server, or with other weights."""
        if self.adapter:
            return f"{self.name} + adapter {self.adapter[:12]}"
        return self.name if self.alias == MAIN else f"{self.name} ({self.alias})"

    def as_sent(self, request: ModelRequest) -> ModelRequest:
        if not self.vision:
            request = pictures.replaced(request, lambda _: pictures.UNSEEN)
        if self.adapter is None:
            return request
        fields = {name: getattr(request, name) for name in ModelRequest.model_fields}
        return AdaptedRequest(**fields, adapter=self.adapter)

    async def call(
        self,
        request: ModelRequest,
        stream: str,
        turn: str = "",
        round_: int = 0,
        on_text: OnText = None,
        purpose: Purpose = "improvement",
    ) -> ModelCalled:
        """Call the model, and return the event for the caller to record. Raises `SpendRefused` or a `ModelError`."""
        max_tokens = min(request.max_tokens or self.max_tokens, self.max_tokens)
        with tracing.span(stream, f"chat {self.name}", is_client=True) as span:
            if span:
                genai.describe_chat(span, stream, self.name, self.vendor, self.endpoint, request, max_tokens)
            request, called = await self._past_refused_pictures(
                lambda sent: self._call(sent, max_tokens, stream, turn, round_, on_text, purpose),
                self.as_sent(request),
                stream,
            )
            if self._needs_more_room(request, called.response):
                called = await self._call_again(called, request, stream, on_text, purpose)
            if span:
                genai.chat_answered(span, called)
        return called

    async def _past_refused_pictures(
        self, send: Callable[[ModelRequest], Awaitable[ModelCalled]], request: ModelRequest, stream: str
    ) -> tuple[ModelRequest, ModelCalled]:
        """The request that was answered, and the call. Pictures that the server refuses stay out of the stream's calls.

        That is how a model that cannot see is found out, and why one bad picture does not end a conversation.
        """
        held = {each.artifact for each in pictures.pictures_in(request.messages)}
        request = pictures.without(
            request, {key for key in held if self.health.rejection_of(f"{stream} {key}")}
        )
        try:
            return request, await send(request)
        except ModelError as error:
            for suspects in pictures.suspects(request, error):
                try:
                    called = await send(fewer := pictures.without(request, suspects))
                except ModelError as again:
                    if pictures.may_be_the_cause(again):
                        continue
                    raise
                for key in suspects:
                    self.health.rejected(f"{stream} {key}", str(error))
                return fewer, called
            raise

    def _needs_more_room(self, request: ModelRequest, response: ModelResponse) -> bool:
        """Thinking counts against the limit. To reserve a high one for every call would crowd out the small shares."""
        return (
            response.stop == "cut_off"
            and request.max_tokens is None
            and self.long_answer_tokens > self.max_tokens
            # With much less, it was the window that was full.
            and response.usage.output_tokens > self.max_tokens * 0.9
        )

    async def _call_again(
        self, cut: ModelCalled, request: ModelRequest, stream: str, on_text: OnText, purpose: Purpose
    ) -> ModelCalled:
        """The longer answer, with the cost of both. The one that was cut off stands if no longer one is allowed."""
        if on_text:
            on_text(DISCARD)
        try:
            again = await self._attempt(
                request, self.long_answer_tokens, stream, cut.turn, cut.round, on_text, purpose
            )
        except SpendRefused:
            if purpose == "improvement":  # A score may not depend on what is left of the day's cap.
                raise
            return cut
        except ModelRejected:
            return cut
        kept = cut.response if again.response.stop == "context_full" else again.response
        return again.model_copy(
            update={
                "response": kept.model_copy(update={"usage": cut.response.usage + again.response.usage}),
                "cost_usd": cut.cost_usd + again.cost_usd,
                "seconds": cut.seconds + again.seconds,
            }
        )

    async def _call(
        self,
        request: ModelRequest,
        max_tokens: int,
        stream: str,
        turn: str,
        round_: int,
        on_text: OnText,
        purpose: Purpose,
    ) -> ModelCalled:
        # A retried round, or a harness in a loop, makes the same request again.
        asked = f"{stream} {turn} {request.digest}"
        if reason := self.health.rejection_of(asked):
            raise ModelRejected(reason)

        async def attempt(sent: ModelRequest) -> ModelCalled:
            listener = on_text if sent is request else None
            return await self._attempt(sent, max_tokens, stream, turn, round_, listener, purpose)

        try:
            called = await blame.send(attempt, request, SCORED_CONTROLS if purpose == "improvement" else 1)
        except ModelError as error:
            if isinstance(error, ModelRejected):
                self.health.rejected(asked, str(error))
            else:
                self.health.failed(error)
            if self.on_failure:
                self.on_failure(self.label, error)
            raise
        self.health.answered()
        return called

    async def _attempt(
        self,
        request: ModelRequest,
        max_tokens: int,
        stream: str,
        turn: str,
        round_: int,
        on_text: OnText,
        purpose: Purpose,
    ) -> ModelCalled:
        if self.price is None:
            raise SpendRefused(f"{missing_price(self.name)} Then run `pawl up`.")
        # A token is at least one byte, and writing to the cache is the dearest way to read it.
        size = len(request.model_dump_json().encode())
        seen = sum(pictures.billed_tokens(self.name, each) for each in pictures.pictures_in(request.messages))
        worst = Usage(cache_write_tokens=size + seen + PROVIDER_PREAMBLE_TOKENS, output_tokens=max_tokens)
        check = self.checked_price if self.price is PRESUMED_FREE else None
        price = await check(False) if check else self.price
        bill = Bill(purpose)
        async with self.meter.hold(price.cost_usd(worst), bill, self.label, stream) as reservation:
            began, known = time.monotonic(), None
            try:
                response = await self._stream(
                    pictures.loaded(request, self.artifacts), max_tokens, on_text, bill
                )
                known = (
                    response.usage if response.usage.tokens or not (response.content or bill.begun) else None
                )
                if check and price is DEAREST:
                    price = await check(True)
            except ModelError as error:
                known = None if error.may_be_billed else Usage()
                raise
            finally:  # Also when the call is stopped.
                cost_usd = price.cost_usd(known or bill.estimate(size + seen * BYTES_A_TOKEN, max_tokens))
                self.meter.ledger.settle(reservation, cost_usd)
        return ModelCalled(
            turn=turn,
            round=round_,
            model=self.label,
            request=request.digest,
            fingerprint=fingerprint(request),
            response=response,
            cost_usd=cost_usd,
            seconds=bill.own_seconds(began),
            weight=self.weight,
        )

    async def _stream(
        self, request: ModelRequest, max_tokens: int, on_text: OnText, bill: Bill
    ) -> ModelResponse:
        if on_text is None:
            return await self.provider.complete(request, max_tokens, None, bill)
        void = False

        def hand_over(piece: str) -> None:
            nonlocal void
            void = True  # Until the whole answer has come.
            on_text(piece)

        try:
            response = await self.provider.complete(request, max_tokens, hand_over, bill)
            void = void and not response.content
            return response
        finally:
            if void:
                on_text(DISCARD)


def fingerprint(request: ModelRequest) -> str:
    """Identifies a request, apart from shell output and error wording: those differ between machines."""
    blocks = [block for message in request.messages for block in message.content]
    shell_calls = {block.id for block in blocks if isinstance(block, ToolUse) and block.name == "shell"}
    body = request.model_dump(mode="json")
    for block in (block for message in body["messages"] for block in message["content"]):
        if block["type"] == "tool_result" and (block["is_error"] or block["tool_use_id"] in shell_calls):
            del block["content"], block["is_error"]
    return digest(canonical(body))[:32]


def missing_price(model: str) -> str:
    return (
        f"Pawl has no price for {model}, so it cannot hold the spend cap. Add `input` and `output`, "
        f'in dollars for a million tokens, under [spend.prices."{model}"] in pawl.toml.'
    )
