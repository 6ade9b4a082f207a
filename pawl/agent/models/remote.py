"""The provider for a model on a server. Its SDK takes seconds to import, so that waits for the first call."""

import asyncio
import re

from pawl.agent.models import thinking
from pawl.agent.models.endpoints import Endpoint
from pawl.agent.models.meter import Bill
from pawl.agent.models.model import OnText, Provider
from pawl.base.errors import BadInput, ModelDenied, ModelRejected
from pawl.base.messages import LowEffortRequest, ModelRequest, ModelResponse
from pawl.store.access.vault import Vault

LEAST_ANSWER_TOKENS = 512
"""With less room than this, it is the prompt that has to be shortened."""


class RemoteProvider:
    def __init__(self, endpoint: Endpoint, vault: Vault, key: str | None) -> None:
        """`key` counts only if the endpoint names no secret."""
        self._endpoint, self._vault, self._key = endpoint, vault, key
        self._opened: tuple[str, Provider] | None = None
        self._opening = asyncio.Lock()
        self._takes_low_effort = True

    async def complete(
        self, request: ModelRequest, max_tokens: int, on_text: OnText = None, bill: Bill | None = None
    ) -> ModelResponse:
        key = self.current_key()
        async with self._opening:
            if self._opened is None or self._opened[0] != key:
                self._opened = key, await asyncio.to_thread(self._open, key)
        # The record is scrubbed as it is written, but a secret may be set later, or lie in the harness's files.
        said = self._vault.hidden().scrub_data([request.system, request.messages, request.tools])
        request = request.model_copy(update={"system": said[0], "messages": said[1], "tools": said[2]})
        endpoint, provider = self._endpoint, self._opened[1]
        is_bound = endpoint.protocol == "anthropic" or endpoint.is_claude
        request = thinking.still_valid(request, endpoint.tag) if is_bound else request
        sent, response = await self._send(provider, request, max_tokens, on_text, bill or Bill())
        return thinking.bound(response, sent, endpoint.tag) if is_bound else response

    async def _send(
        self, provider: Provider, request: ModelRequest, max_tokens: int, on_text: OnText, bill: Bill
    ) -> tuple[ModelRequest, ModelResponse]:
        """Returns the request that was answered. One that is refused unread goes again without what it can spare.

        That is part of its room for the answer, which some servers count against the window in full; a low effort,
        which a model that does not think refuses; and thinking, which another key of the owner's may have signed.
        """
        was_low = isinstance(request, LowEffortRequest)
        request = request if self._takes_low_effort else _plain(request)
        while True:
            try:
                response = await provider.complete(request, max_tokens, on_text, bill)
            except ModelRejected as rejection:
                if rejection.may_be_billed:
                    raise
                if _blames(str(rejection), max_tokens):
                    max_tokens //= 2
                elif self._endpoint.effort_for(request) != self._endpoint.effort:
                    request = _plain(request)
                elif thinking.has_thinking(request):
                    request = thinking.without_thinking(request)
                else:
                    raise
                continue
            if (
                response.stop == "context_full"
                and not bill.begun
                and _blames(response.stop_detail, max_tokens)
            ):
                max_tokens //= 2
                continue
            if was_low and not isinstance(request, LowEffortRequest):
                self._takes_low_effort = False
            return request, response

    def current_key(self) -> str:
        """The API key, read for each call so that replacing or removing the secret needs no restart."""
        endpoint = self._endpoint
        if endpoint.secret is None:
            if self._key is None:
                raise ModelDenied(f"{endpoint.missing_key} Then run `pawl up`.")
            return self._key
        try:
            key = self._vault.reveal(endpoint.secret, f"provider:{endpoint.alias}").strip()
        except BadInput as error:
            raise ModelDenied(str(error)) from None
        if not (key and key.isascii() and key.isprintable()):
            raise ModelDenied(f"The secret {endpoint.secret} holds characters that no key has. Set it again.")
        return key

    def _open(self, key: str) -> Provider:
        match self._endpoint.protocol:
            case "anthropic":
                from pawl.agent.models.anthropic_api import AnthropicProvider

                return AnthropicProvider(self._endpoint, key)
            case "openai":
                from pawl.agent.models.openai_api import OpenAIProvider

                return OpenAIProvider(self._endpoint, key)
            case "responses":
                from pawl.agent.models.responses_api import ResponsesProvider

                return ResponsesProvider(self._endpoint, key)
            case "ollama":
                from pawl.agent.models.ollama_api import OllamaProvider

                return OllamaProvider(self._endpoint, key)


def _blames(said: str, max_tokens: int) -> bool:
    """Whether a refusal quotes the limit on the answer, and that can still be halved."""
    return max_tokens >= 2 * LEAST_ANSWER_TOKENS and re.search(rf"\b{max_tokens}\b", said) is not None


def _plain(request: ModelRequest) -> ModelRequest:
    if not isinstance(request, LowEffortRequest):
        return request
    return ModelRequest(**{name: getattr(request, name) for name in ModelRequest.model_fields})
