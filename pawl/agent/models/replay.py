"""Answers recorded from a real model, given again to the same requests."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from pawl.agent.models.meter import Bill
from pawl.agent.models.model import OnText, Provider, fingerprint
from pawl.base.errors import ModelDenied
from pawl.base.messages import ModelRequest, ModelResponse, Text
from pawl.store.record.events import Event, ModelCalled
from pawl.store.record.events.memory import Heard

Responses = dict[str, list[ModelResponse]]
"""By request fingerprint, in the order given."""


def recorded_responses(events: Iterable[Event]) -> Responses:
    responses: Responses = {}
    for event in events:
        for call in event.payload.calls if isinstance(event.payload, Heard) else [event.payload]:
            if isinstance(call, ModelCalled):
                responses.setdefault(call.fingerprint, []).append(call.response)
    return responses


class _File(BaseModel):
    responses: Responses


class ReplayProvider:
    def __init__(self, recording: Path, otherwise: Provider | None = None) -> None:
        """`otherwise` answers the requests that were not recorded."""
        self._otherwise = otherwise
        self._responses = _File.model_validate_json(recording.read_bytes()).responses
        self._given: Counter[str] = Counter()

    async def complete(
        self, request: ModelRequest, max_tokens: int, on_text: OnText = None, bill: Bill | None = None
    ) -> ModelResponse:
        key = fingerprint(request)
        if key not in self._responses:
            if self._otherwise:
                return await self._otherwise.complete(request, max_tokens, on_text, bill)
            raise ModelDenied(
                "The recording has no answer to this request: a replay only knows what the recorded run asked. "
                "To run live, set ANTHROPIC_API_KEY or use `pawl demo --model local`."
            )
        answers = self._responses[key]
        self._given[key] += 1
        answer = answers[min(self._given[key], len(answers)) - 1]
        for block in answer.content:
            if on_text and isinstance(block, Text) and block.text:
                on_text(block.text)
        return answer
