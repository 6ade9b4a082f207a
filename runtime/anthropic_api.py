"""The Anthropic Messages API: Claude, the embedded model, and any compatible server."""

import asyncio
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

import anthropic
from anthropic.types import Message as ApiMessage

from runtime.models import OnText, missing_key
from substrate.encoding import excerpt
from substrate.errors import ModelDenied, ModelError, ModelRejected, ModelUnavailable
from substrate.messages import (
    Block,
    ModelRequest,
    ModelResponse,
    Opaque,
    Stop,
    Text,
    ToolUse,
    Usage,
)

PROVIDER = "anthropic"
CALL_SECONDS = 1200
CACHE = {"type": "ephemeral"}

STOPS: dict[str | None, Stop] = {
    "end_turn": "done",
    "stop_sequence": "done",
    "tool_use": "tool_use",
    "pause_turn": "paused",
    "max_tokens": "cut_off",
    "refusal": "refused",
    "model_context_window_exceeded": "context_full",
    "schema_enforcement_failed": "malformed",
}

# Keyed by error type as well as by status, because an error inside a stream has status 200.
REMEDIES: dict[str | int, str] = {
    **dict.fromkeys((401, "authentication_error"), "Check ANTHROPIC_API_KEY"),
    **dict.fromkeys((402, "billing_error"), "Check the account's billing"),
    **dict.fromkeys((403, "permission_error"), "Check that the key may use this model"),
    **dict.fromkeys((404, "not_found_error"), "Check PAWL_MODEL and ANTHROPIC_BASE_URL"),
    "enforced_spend_limit_reached": "Raise the account's monthly limit",
}
REQUEST_FAULTS = (400, 413, 422, "invalid_request_error", "request_too_large")


class AnthropicProvider:
    def __init__(self, model: str, base_url: str, api_key: str | None, silence_seconds: float) -> None:
        self._model, self._api_key = model, api_key
        self._server = urlsplit(base_url).netloc.rpartition("@")[2]
        # With a key and a URL given, the SDK looks for neither in the environment or on disk.
        # Temporal does the retrying, durably.
        self._client = anthropic.AsyncAnthropic(
            api_key=api_key or "none",
            base_url=base_url,
            max_retries=0,
            timeout=anthropic.Timeout(silence_seconds, connect=10),
        )

    async def complete(self, request: ModelRequest, max_tokens: int, on_text: OnText = None) -> ModelResponse:
        if self._api_key is None:
            raise ModelDenied(f"{missing_key(self._model)} Then run `pawl up`.")
        began = False
        try:
            async with (
                asyncio.timeout(CALL_SECONDS),
                self._client.messages.stream(
                    model=self._model, max_tokens=max_tokens, **_parameters(request)
                ) as stream,
            ):
                began = True
                async for piece in stream.text_stream:
                    if on_text and piece:
                        on_text(piece)
                return _response(await stream.get_final_message())
        except anthropic.APIStatusError as error:
            raise self._translate(error, began) from None  # The SDK's own text is not scrubbed.
        except (anthropic.APITimeoutError, TimeoutError) as error:
            raise ModelUnavailable(
                f"The model server at {self._server} did not answer in time. Check that it is working.",
                may_be_billed=True,
            ) from error
        except Exception as error:
            # The SDK reports an empty or garbled stream as whichever built-in error it runs into.
            if began:
                message = (
                    f"The model server at {self._server} sent a broken answer. Check that it is working."
                )
                raise ModelUnavailable(message, may_be_billed=True) from error
            if isinstance(error, anthropic.APIConnectionError):
                message = (
                    f"Cannot reach the model server at {self._server}. Start it, or check ANTHROPIC_BASE_URL."
                )
                raise ModelUnavailable(message) from error
            raise

    def _translate(self, error: anthropic.APIStatusError, began: bool) -> ModelError:
        assert self._api_key is not None
        said = excerpt((error.api_message or error.message).replace(self._api_key, "[key]"), 600).rstrip(".")
        cause = f"The model server at {self._server} answered {error.type or error.status_code}: {said}."
        signs = [sign for sign in (error.error_code, error.type, error.status_code) if sign]
        if remedy := next((REMEDIES[sign] for sign in signs if sign in REMEDIES), None):
            return ModelDenied(f"{cause} {remedy}, then run `pawl up`.", may_be_billed=began)
        if any(sign in REQUEST_FAULTS for sign in signs):
            return ModelRejected(cause, may_be_billed=began)
        wait = error.response.headers.get("retry-after", "")
        retry_after = timedelta(seconds=int(wait)) if wait.isdecimal() and len(wait) < 8 else None
        return ModelUnavailable(f"{cause} Try again later.", may_be_billed=began, retry_after=retry_after)


def _parameters(request: ModelRequest) -> dict[str, Any]:
    """Two cache breakpoints: after the system prompt, which turns share, and after the newest message."""
    messages: list[dict[str, Any]] = [
        {"role": message.role, "content": content}
        for message in request.messages
        if (content := [rendered for block in message.content if (rendered := _render(block))])
    ]
    if messages and messages[-1]["role"] == "user":
        messages[-1]["content"][-1]["cache_control"] = CACHE
    parameters: dict[str, Any] = {"messages": messages}
    if request.system.strip():
        parameters["system"] = [{"type": "text", "text": request.system, "cache_control": CACHE}]
    if request.tools:
        parameters["tools"] = [tool.model_dump() for tool in request.tools]
    return parameters


def _render(block: Block) -> dict[str, Any] | None:
    if isinstance(block, Opaque):
        return dict(block.block) if block.provider == PROVIDER else None
    if isinstance(block, Text) and not block.text.strip():
        return None  # The API refuses an empty text block.
    return block.model_dump()


def _response(message: ApiMessage) -> ModelResponse:
    # A stream that closes early raises nothing in the SDK: it just has no stop reason.
    stop = STOPS[message.stop_reason]
    content: list[Block] = []
    for block in [] if stop == "malformed" else message.content:
        if block.type == "text":
            content.append(Text(text=block.text))
        elif block.type != "tool_use":
            content.append(Opaque(provider=PROVIDER, block=block.to_dict()))
        elif stop == "tool_use":  # Under any other stop reason its input may be cut short.
            content.append(ToolUse(id=block.id, name=block.name, input=block.input))
    details, usage = message.stop_details, message.usage
    return ModelResponse(
        content=content,
        stop=stop,
        stop_detail=(details.explanation or details.category or "") if details else "",
        usage=Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_input_tokens or 0,
            cache_write_tokens=usage.cache_creation_input_tokens or 0,
        ),
    )
