"""Serving a version's LoRA adapter. The embedded model and vLLM take the same calls.

The server is given a folder and a name with `/v1/load_lora_adapter`, and a request gives that name as its model.
"""

import asyncio
import contextlib
import dataclasses
import secrets
from collections import OrderedDict
from pathlib import Path

from pawl.agent.models.endpoints import CONNECT_SECONDS, Endpoint
from pawl.agent.models.meter import Bill
from pawl.agent.models.model import AdaptedRequest, OnText
from pawl.agent.models.remote import RemoteProvider
from pawl.base.errors import ModelDenied, ModelUnavailable
from pawl.base.messages import ModelRequest, ModelResponse
from pawl.base.wording import excerpt
from pawl.settings.models import NO_KEY
from pawl.settings.weights import ADAPTER_PREFIX
from pawl.store.store import Store
from pawl.store.versions.weights import Adapters
from sandbox.files import remove_tree

KEPT_LOADED = 4
"""Room for the adapters of the incumbent, the anchor, a canary and a candidate at the gate."""
LOAD_SECONDS = 600
"""Long, because the embedded model first finishes the replies that are waiting."""


class AdapterProvider:
    def __init__(self, endpoint: Endpoint, store: Store, key: str | None, folder: Path) -> None:
        self._endpoint, self._store, self._key, self._folder = endpoint, store, key, folder
        self._plain = RemoteProvider(endpoint, store.vault, key)
        self._loaded: OrderedDict[str, RemoteProvider] = OrderedDict()
        """By adapter, the most recently used last."""
        self._loading = asyncio.Lock()

    async def complete(
        self, request: ModelRequest, max_tokens: int, on_text: OnText = None, bill: Bill | None = None
    ) -> ModelResponse:
        if not isinstance(request, AdaptedRequest):
            return await self._plain.complete(request, max_tokens, on_text, bill)
        try:
            return await (await self._provider(request.adapter)).complete(request, max_tokens, on_text, bill)
        except ModelDenied as denied:
            # A server that has restarted knows no such model.
            if denied.may_be_billed or self._loaded.pop(request.adapter, None) is None:
                raise
        return await (await self._provider(request.adapter)).complete(request, max_tokens, on_text, bill)

    async def _provider(self, adapter: str) -> RemoteProvider:
        if adapter not in self._loaded:
            async with self._loading:
                if adapter not in self._loaded:
                    await self._make_room(adapter)
                    await self._load(adapter)
                    endpoint = dataclasses.replace(self._endpoint, model=self._name(adapter))
                    self._loaded[adapter] = RemoteProvider(endpoint, self._store.vault, self._key)
        self._loaded.move_to_end(adapter)
        return self._loaded[adapter]

    async def _make_room(self, wanted: str) -> None:
        """Unload the least recently used adapters. The folders on disk show what any worker may have loaded."""
        for adapter in list(self._loaded)[: 1 - KEPT_LOADED]:
            del self._loaded[adapter]
        for adapter in Adapters(self._store.artifacts).ids():
            folder = self._folder / self._name(adapter)
            if adapter != wanted and adapter not in self._loaded and folder.exists():
                await self._post("unload_lora_adapter", lora_name=self._name(adapter))
                remove_tree(folder)

    async def _load(self, adapter: str) -> None:
        folder = self._folder / self._name(adapter)
        await asyncio.to_thread(self._write, adapter, folder)
        status, said = await self._post("load_lora_adapter", lora_name=folder.name, lora_path=str(folder))
        if status == 200 or (status == 400 and "already been loaded" in said):
            return
        cause = f"The model server did not load the adapter {adapter[:12]} ({status}: {excerpt(said, 400)})."
        if status in (429, 502, 503, 504):
            raise ModelUnavailable(f"{cause} Try again later.")
        raise ModelDenied(
            f"{cause} vLLM needs --enable-lora, VLLM_ALLOW_RUNTIME_LORA_UPDATING=True, a --max-lora-rank that is "
            f"high enough, and to be able to read {self._folder}. `pawl rollback` goes back to the version before."
        )

    def _write(self, adapter: str, folder: Path) -> None:
        """Write the adapter's files afresh for each load, so that what is loaded is what was stored and tested."""
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in Adapters(self._store.artifacts).files(adapter).items():
                (draft := folder / f".{secrets.token_hex(8)}").write_bytes(content)
                draft.replace(folder / name)
        except OSError as error:
            with contextlib.suppress(OSError):
                remove_tree(folder)
            raise ModelDenied(
                f"Cannot write the adapter to {self._folder}: {error.strerror}. Free some disk space, or set "
                "`weights.folder`."
            ) from error

    async def _post(self, operation: str, **body: str) -> tuple[int, str]:
        import httpx2  # Slow to import, and only a version with an adapter needs it.

        endpoint, key = self._endpoint, self._plain.current_key()
        root = endpoint.base_url.rstrip("/") + ("/v1" if endpoint.protocol == "anthropic" else "")
        headers = {} if key == NO_KEY else {"authorization": f"Bearer {key}"}
        try:
            async with httpx2.AsyncClient(
                timeout=httpx2.Timeout(LOAD_SECONDS, connect=CONNECT_SECONDS)
            ) as client:
                answer = await client.post(f"{root}/{operation}", json=body, headers=headers)
        except httpx2.HTTPError as error:
            raise endpoint.unreachable() from error
        return answer.status_code, " ".join(answer.text.replace(key, "[key]").split())

    def _name(self, adapter: str) -> str:
        return f"{ADAPTER_PREFIX}{adapter}"
