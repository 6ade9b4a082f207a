"""The provider for a model on a server. Its SDK takes seconds to import, so that waits for the first call."""

import asyncio

from pawl.agent.models.endpoints import Endpoint
from pawl.agent.models.meter import Bill
from pawl.agent.models.model import OnText, Provider
from pawl.base.errors import BadInput, ModelDenied
from pawl.base.messages import ModelRequest, ModelResponse
from pawl.store.access.vault import Vault


class RemoteProvider:
    def __init__(self, endpoint: Endpoint, vault: Vault, key: str | None) -> None:
        """`key` counts only if the endpoint names no secret."""
        self._endpoint, self._vault, self._key = endpoint, vault, key
        self._opened: tuple[str, Provider] | None = None
        self._opening = asyncio.Lock()

    async def complete(
        self, request: ModelRequest, max_tokens: int, on_text: OnText = None, bill: Bill | None = None
    ) -> ModelResponse:
        key = self.current_key()
        async with self._opening:
            if self._opened is None or self._opened[0] != key:
                self._opened = key, await asyncio.to_thread(self._open, key)
        # The record is scrubbed as it is written, but a secret may be set later, or lie in the harness's files.
        said = self._vault.hidden().scrub_data([request.system, request.messages])
        request = request.model_copy(update={"system": said[0], "messages": said[1]})
        return await self._opened[1].complete(request, max_tokens, on_text, bill)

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
        if self._endpoint.protocol == "openai":
            from pawl.agent.models.openai_api import OpenAIProvider

            return OpenAIProvider(self._endpoint, key)
        from pawl.agent.models.anthropic_api import AnthropicProvider

        return AnthropicProvider(self._endpoint, key)
