"""Tells a server on loopback that runs its model from a gateway or a tunnel, behind which a model may cost money."""

import contextlib
import time
from collections.abc import Callable

from pawl.agent.models.endpoints import CONNECT_SECONDS, Endpoint
from pawl.settings.presets import without_version
from pawl.settings.spend import DEAREST, FREE, Price

ENGINES = {"llamacpp", "vllm", "sglang", "organization_owner", "pawl"}
"""What llama.cpp, vLLM, SGLang, LM Studio and the embedded model's server list as a model's `owned_by`."""
REMEMBER_SECONDS = 60


class GatewayCheck:
    def __init__(self, endpoint: Endpoint, key: Callable[[], str], tell: Callable[[str], None]) -> None:
        self._endpoint, self._key, self._tell = endpoint, key, tell
        self._price, self._until = DEAREST, 0.0

    async def price(self, has_answered: bool) -> Price:
        """Nothing if the server says that it runs models itself. Otherwise the highest, so that the caps hold.

        A server that does not say may still be loading. Once it `has_answered` a call, that is no excuse.
        """
        if time.monotonic() < self._until:
            return self._price
        if (is_engine := await self._is_engine()) is None and not has_answered:
            return self._price
        self._price, self._until = FREE if is_engine else DEAREST, time.monotonic() + REMEMBER_SECONDS
        if not is_engine:
            model = self._endpoint.model
            self._tell(
                f"The server of {model} may pass calls on to a paid model, so they count against the caps at "
                f"${DEAREST.input:g} and ${DEAREST.output:g} for a million tokens. Give the true `input` and "
                f'`output`, 0 if it is free, under [spend.prices."{model}"] in pawl.toml, and run `pawl up`.'
            )
        return self._price

    async def _is_engine(self) -> bool | None:
        """None while the server is down or still loading."""
        import httpx2  # Slow to import.

        from pawl.agent.models.tls import trust

        async with httpx2.AsyncClient(
            base_url=without_version(self._endpoint.base_url),
            headers={"authorization": f"Bearer {self._key()}"},
            timeout=CONNECT_SECONDS,
            verify=trust(),
            trust_env=False,
        ) as client:
            try:
                if (listed := await client.get("/v1/models")).status_code == 503:
                    return None
                with contextlib.suppress(ValueError, LookupError, TypeError):
                    owners = {each["owned_by"] for each in listed.json()["data"]}
                    if owners and owners <= ENGINES:
                        return True
                # Ollama lists a model's namespace as its owner.
                return (await client.get("/")).text == "Ollama is running"
            except httpx2.HTTPError:
                return None
