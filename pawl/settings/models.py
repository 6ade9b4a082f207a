"""How to reach a model: `[provider]` for the main one, and `[models.NAME]` for each further one."""

from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, FilePath, PositiveFloat, PositiveInt, field_validator, model_validator

from pawl.base.addresses import is_loopback

MAIN = "main"
"""What routing and the vault call the model of `model` and `[provider]`."""

NO_KEY = "no-key-needed"
"""The SDKs look in the environment unless they are given a key."""

Protocol = Literal["anthropic", "openai"]


VENDORS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}


class ServerSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    protocol: Protocol = "anthropic"
    base_url: str = VENDORS["anthropic"]
    secret: str | None = Field(default=None, min_length=1, description="The name of the key in the vault.")
    max_tokens: PositiveInt = 8192
    context_tokens: PositiveInt = 200_000
    silence_seconds: PositiveFloat = 120
    small: bool = Field(
        default=False, description="A long list of tools harms it, so the seed spares it one."
    )

    @model_validator(mode="before")
    @classmethod
    def _defaults_to_the_vendor(cls, values: Any) -> Any:
        if isinstance(values, dict) and values.get("protocol") == "openai":
            return {"base_url": VENDORS["openai"], **values}
        return values

    @field_validator("base_url")
    @classmethod
    def _is_a_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError(
                "it must be an address such as http://127.0.0.1:8080 (ANTHROPIC_BASE_URL or OPENAI_BASE_URL "
                "sets the main model's too)"
            )
        return url

    @property
    def on_loopback(self) -> bool:
        return is_loopback(urlsplit(self.base_url).hostname)

    @property
    def key(self) -> str | None:
        """What to send if no secret is named. None if the server is certain to want a key."""
        self_hosted = self.protocol == "openai" and self.base_url.rstrip("/") != VENDORS["openai"]
        return NO_KEY if self.on_loopback or self_hosted else None


class ProviderSettings(ServerSettings, frozen=True):
    api_key: str | None = Field(default=None, repr=False)
    replay: FilePath | None = None
    reuse: FilePath | None = None
    pins: FilePath | None = Field(default=None, description="Those of a recording that the server gives.")
    embedded: bool = Field(default=False, description="The server stands in front of the embedded model.")

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: str | None) -> str | None:
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError(
                "it holds characters that no key has (ANTHROPIC_API_KEY or OPENAI_API_KEY sets it too)"
            )
        return key or None

    @property
    def key(self) -> str | None:
        return self.api_key or super().key


class ModelSettings(ServerSettings, frozen=True):
    protocol: Protocol = Field()
    model: str = Field(min_length=1, description="What its server calls it.")
