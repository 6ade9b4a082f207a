"""Which of the owner's models takes a piece of work."""

from collections.abc import Callable

from runtime.context import Runtime
from substrate.events import ModelCalled
from substrate.messages import ModelRequest


async def call_model(
    runtime: Runtime,
    version: str,
    work: str,
    request: ModelRequest,
    stream: str,
    turn: str,
    round_: int,
    on_text: Callable[[str], None] | None,
) -> ModelCalled:
    return await runtime.model.call(request, stream, turn, round_, on_text)


def context_tokens(runtime: Runtime, version: str) -> int:
    return runtime.model.context_tokens
