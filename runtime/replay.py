"""Answers recorded from a real model, given again to the same requests."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path

from pydantic import BaseModel

from substrate.encoding import canonical, digest
from substrate.errors import ModelDenied
from substrate.events import Event, ModelCalled
from substrate.messages import ModelRequest, ModelResponse, ToolUse

Responses = dict[str, list[ModelResponse]]
"""By request fingerprint, in the order given."""


def fingerprint(request: ModelRequest) -> str:
    """Identifies a request, apart from shell output and error wording: those differ between machines."""
    blocks = [block for message in request.messages for block in message.content]
    shell_calls = {block.id for block in blocks if isinstance(block, ToolUse) and block.name == "shell"}
    body = request.model_dump(mode="json")
    for block in (block for message in body["messages"] for block in message["content"]):
        if block["type"] == "tool_result" and (block["is_error"] or block["tool_use_id"] in shell_calls):
            del block["content"], block["is_error"]
    return digest(canonical(body))[:32]


def recorded_responses(events: Iterable[Event]) -> Responses:
    responses: Responses = {}
    for event in events:
        if isinstance(event.payload, ModelCalled):
            responses.setdefault(event.payload.fingerprint, []).append(event.payload.response)
    return responses


class _File(BaseModel):
    responses: Responses


class ReplayProvider:
    def __init__(
        self,
        recording: Path,
        otherwise: Callable[[ModelRequest, int], Awaitable[ModelResponse]] | None = None,
    ) -> None:
        """`otherwise` answers the requests that were not recorded."""
        self._otherwise = otherwise
        self._responses = _File.model_validate_json(recording.read_bytes()).responses
        self._given: Counter[str] = Counter()

    async def complete(self, request: ModelRequest, max_tokens: int) -> ModelResponse:
        key = fingerprint(request)
        if key not in self._responses:
            if self._otherwise:
                return await self._otherwise(request, max_tokens)
            raise ModelDenied(
                "The recording has no answer to this request: a replay only knows what the recorded run asked. "
                "To run live, set ANTHROPIC_API_KEY or use `pawl demo --model local`."
            )
        answers = self._responses[key]
        self._given[key] += 1
        return answers[min(self._given[key], len(answers)) - 1]
