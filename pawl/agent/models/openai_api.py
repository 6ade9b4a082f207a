"""The OpenAI Chat Completions API, and the many servers that speak it: Ollama, vLLM, llama.cpp, gateways."""

import asyncio
import itertools
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from pawl.agent.models.endpoints import CALL_SECONDS, CONNECT_SECONDS, Endpoint, overflowed
from pawl.agent.models.meter import Bill
from pawl.agent.models.model import OnText
from pawl.agent.models.openai_stream import Reply
from pawl.agent.models.portable import NEW_ID_CHARS, portable
from pawl.agent.models.tls import trust
from pawl.base.errors import ModelError
from pawl.base.messages import Message, ModelRequest, ModelResponse, Opaque, Text, ToolResult, ToolUse
from pawl.settings.models import NO_KEY

CALL_ID = f"[A-Za-z0-9]{{{NEW_ID_CHARS}}}"
HEADERS = ("host", "accept", "accept-encoding", "content-length", "content-type", "user-agent")


class OpenAIProvider:
    def __init__(self, endpoint: Endpoint, key: str) -> None:
        self._endpoint, self._key = endpoint, key
        self._client = openai.AsyncOpenAI(
            api_key=key,
            base_url=endpoint.base_url,
            max_retries=0,  # Temporal does the retrying, durably.
            timeout=openai.Timeout(endpoint.silence_seconds, connect=CONNECT_SECONDS),
            http_client=httpx2.AsyncClient(verify=trust(), event_hooks={"request": [self._set_headers]}),
        )

    async def complete(
        self, request: ModelRequest, max_tokens: int, on_text: OnText = None, bill: Bill | None = None
    ) -> ModelResponse:
        sent, bill, opened = parameters(self._endpoint, request, max_tokens), bill or Bill(), False
        bill.send()
        try:
            async with (
                asyncio.timeout(CALL_SECONDS),
                await self._client.chat.completions.create(**sent) as stream,
            ):
                opened, reply = True, Reply(self._endpoint.tag, bill)
                async for chunk in stream:
                    if (piece := reply.add(chunk.to_dict(warnings=False))) and on_text:
                        on_text(piece)
                return reply.response(len(json.dumps(sent)))
        except (openai.APITimeoutError, httpx2.TimeoutException, TimeoutError) as error:
            unsent = isinstance(error.__cause__, httpx2.ConnectTimeout)
            raise (self._endpoint.unreachable() if unsent else self._endpoint.silent()) from error
        except openai.APIConnectionError as error:
            raise (
                self._endpoint.broken(began=bill.begun) if opened else self._endpoint.unreachable()
            ) from error
        except openai.APIError as error:
            refusal = self._translate(error, bill.begun)
            if overflowed(refusal, error.body):
                return ModelResponse(content=[], stop="context_full")
            raise refusal from None  # The SDK's own text is not scrubbed.
        except Exception as error:
            if opened:  # The SDK checks no chunk, so a garbled one fails with whichever error it runs into.
                raise self._endpoint.broken(began=bill.begun) from error
            raise

    async def _set_headers(self, request: httpx2.Request) -> None:
        """Drop the headers that the SDK adds from OPENAI_ variables, which were not meant for just any server."""
        for name in set(request.headers) - set(HEADERS):
            del request.headers[name]
        if self._key != NO_KEY:
            request.headers["authorization"] = f"Bearer {self._key}"

    def _translate(self, error: openai.APIError, began: bool) -> ModelError:
        body = error.body if isinstance(error.body, dict) else {"message": error.body}
        signs, wait = [body.get("code"), body.get("type")], ""
        if isinstance(error, openai.APIStatusError):
            signs.append(error.status_code)
            wait = error.response.headers.get("retry-after", "")
        said = str(body.get("message") or error.message)
        return self._endpoint.refusal(signs, said, key=self._key, began=began, retry_after=wait)


def parameters(endpoint: Endpoint, request: ModelRequest, max_tokens: int) -> dict[str, Any]:
    messages = [{"role": "system", "content": request.system}] if request.system.strip() else []
    # Many chat templates refuse two messages in a row from one side.
    for role, run in itertools.groupby(portable(request.messages, endpoint.tag, CALL_ID), lambda m: m.role):
        messages += _render(Message(role=role, content=[block for each in run for block in each.content]))
    # OpenAI's reasoning models refuse the old name, and other servers may ignore the new one and not stop.
    at_openai = (urlsplit(endpoint.base_url).hostname or "").endswith((".openai.com", ".azure.com"))
    sent: dict[str, Any] = {
        "model": endpoint.model,
        "messages": messages,
        "max_completion_tokens" if at_openai else "max_tokens": max_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    if request.tools:
        sent["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.input_schema,
                },
            }
            for tool in request.tools
        ]
    return sent


def _render(message: Message) -> Iterator[dict[str, Any]]:
    """One message as API messages. Tool results go first, as nothing may stand between them and their calls."""
    rendered: dict[str, Any] = {}
    for block in message.content:
        if isinstance(block, ToolResult):
            content = f"Error: {block.content}" if block.is_error else block.content
            yield {"role": "tool", "tool_call_id": block.tool_use_id, "content": content}
        elif isinstance(block, ToolUse):
            function = {"name": block.name, "arguments": json.dumps(block.input, ensure_ascii=False)}
            rendered.setdefault("tool_calls", []).append(
                {"id": block.id, "type": "function", "function": function}
            )
        elif isinstance(block, Opaque):
            rendered["reasoning_content"] = str(block.block.get("reasoning_content", ""))
    text = "\n\n".join(block.text for block in message.content if isinstance(block, Text))
    if text or "tool_calls" in rendered:
        yield {"role": message.role, "content": text, **rendered}
