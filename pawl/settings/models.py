"""How to reach a model: `[provider]` for the main one, and `[models.NAME]` for each further one."""

from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, FilePath, PositiveFloat, PositiveInt, field_validator, model_validator

from pawl.base.addresses import is_loopback

MAIN = "main"
"""The main model's name in routing and in a secret's binding."""

NO_KEY = "no-key-needed"
"""A placeholder key. Without one, the SDKs would look for a key in the environment."""

Protocol = Literal["anthropic", "openai"]


VENDORS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}


class ServerSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    protocol: Protocol = Field(
        default="anthropic", description="Anthropic's Messages API, or OpenAI's Chat Completions."
    )
    base_url: str = Field(
        default=VENDORS["anthropic"],
        description="The server's address. With `openai`, the default is OpenAI's own.",
    )
    secret: str | None = Field(
        default=None,
        min_length=1,
        description="The name of the secret that holds the key. It is read for each call.",
    )
    max_tokens: PositiveInt = Field(default=8192, description="The longest answer, thinking included.")
    context_tokens: PositiveInt = Field(
        default=200_000, description="The context window that the harness plans for."
    )
    silence_seconds: PositiveFloat = Field(
        default=120,
        description="How long a streamed answer may be silent. A call may take 20 minutes in all.",
    )
    small: bool = Field(
        default=False,
        description="Set it for a model of a few billion parameters. The seed then shows it few tools.",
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
    api_key: str | None = Field(
        default=None, repr=False, description="The key itself, if no secret is named."
    )
    replay: FilePath | None = Field(
        default=None, description="A recording from `pawl demo --record`, which answers in place of a model."
    )
    reuse: FilePath | None = Field(
        default=None, description="The same, but the model answers whatever the recording lacks."
    )
    pins: FilePath | None = Field(
        default=None,
        description="For a recording proxy: the recording whose seed, tool descriptions, prompts and date apply.",
    )
    embedded: bool = Field(
        default=False, description="For a recording proxy: whether the embedded model is behind it."
    )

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
    protocol: Protocol = Field(description="The API that this model's server speaks.")
    model: str = Field(min_length=1, description="The name that its server knows it by.")
