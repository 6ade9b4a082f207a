"""Settings: defaults, then `pawl.toml`, then the environment."""

import difflib
import ipaddress
import os
import tomllib
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, FilePath, PositiveFloat, PositiveInt, ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

from evals.settings import GateSettings
from runtime.ceilings import Ceilings
from runtime.local.catalog import DEFAULT_MODEL as DEFAULT_LOCAL_MODEL
from sandbox.protocol import DEFAULT_IMAGE, Sandbox
from sandbox.select import open_sandbox
from substrate.encoding import decode_text
from substrate.errors import BadInput
from substrate.home import Home
from substrate.policy import Policy
from substrate.spend import FREE, LISTED_PRICES, Price, SpendSettings
from substrate.watches import CanarySettings
from workers.export_settings import ExportSettings

# The embedded model serves one request at a time, on a CPU, from a small context.
LOCAL_DEFAULTS = {"provider": {"max_tokens": 512, "context_tokens": 8192}, "gate": {"parallel": 1}}


class ProviderSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    base_url: str = "https://api.anthropic.com"
    api_key: str | None = Field(default=None, repr=False)
    max_tokens: PositiveInt = 8192
    context_tokens: PositiveInt = 200_000
    silence_seconds: PositiveFloat = 120
    replay: FilePath | None = None
    reuse: FilePath | None = None

    @field_validator("base_url")
    @classmethod
    def _is_a_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError(
                "it must be an address such as http://127.0.0.1:8080 (ANTHROPIC_BASE_URL sets it too)"
            )
        return url

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: str | None) -> str | None:
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ValueError("it holds characters that no key has (ANTHROPIC_API_KEY sets it too)")
        return key or None

    @property
    def on_loopback(self) -> bool:
        host = urlsplit(self.base_url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"


class TemporalSettings(BaseModel, frozen=True, extra="forbid"):
    address: str | None = Field(default=None, pattern=r"^[^\s/]+:\d{1,5}$")
    namespace: str = "default"
    ui: str | None = None
    cli: Path | None = None


class SandboxSettings(BaseModel, frozen=True, extra="forbid"):
    backend: Literal["auto", "bubblewrap", "docker"] = "auto"
    image: str = DEFAULT_IMAGE

    def open(self) -> Sandbox:
        """Raises `SandboxUnavailable`, with the remedy."""
        return open_sandbox(self.backend, self.image)


class Settings(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True):
    model: str = Field(default="claude-sonnet-5-6", min_length=1)
    provider: ProviderSettings = ProviderSettings()
    spend: SpendSettings = SpendSettings()
    # Only `pawl export` reads it, so its token is never handed to the guardian or a worker.
    export: ExportSettings = Field(default=ExportSettings(), exclude=True)
    gate: GateSettings = GateSettings()
    canary: CanarySettings = CanarySettings()
    limits: Ceilings = Ceilings()
    policy: Policy = Policy()
    sandbox: SandboxSettings = SandboxSettings()
    temporal: TemporalSettings = TemporalSettings()

    @field_validator("policy")
    @classmethod
    def _names_real_tools(cls, policy: Policy) -> Policy:
        if policy.withheld_tools:
            from runtime.builtin import NAMES  # Slow to import, and seldom needed.

            if unknown := sorted(set(policy.withheld_tools) - NAMES):
                raise ValueError(f"`withheld_tools` names {unknown[0]!r}, which is not a built-in tool")
        return policy

    @property
    def local_model(self) -> str | None:
        """The name of the embedded model, if `model` is `local` or `local:NAME`."""
        kind, _, name = self.model.partition(":")
        return (name or DEFAULT_LOCAL_MODEL) if kind == "local" else None

    @property
    def needs_key(self) -> bool:
        provider = self.provider
        return not (provider.api_key or provider.on_loopback or provider.replay or self.local_model)

    @property
    def price(self) -> Price | None:
        if self.model in self.spend.prices:
            return self.spend.prices[self.model]
        if self.provider.on_loopback or self.provider.replay or self.local_model:
            return FREE
        return LISTED_PRICES.get(self.model)


class _Environment(Settings, BaseSettings, frozen=True):
    """Gives pydantic-settings the shape that it needs to parse the variables."""


def load_settings(home: Home, overrides: dict[str, Any] | None = None) -> Settings:
    """Raises `BadInput` for a setting that is unknown or has a bad value."""
    in_file = _read_file(home.settings)
    values = _merge(in_file, _read_environment(), overrides or {})
    if str(values.get("model")).partition(":")[0] == "local":
        values = _merge(LOCAL_DEFAULTS, values)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        path = [str(part) for part in fault["loc"]]
        where = str(home.settings) if _holds(in_file, path) else "PAWL_" + "__".join(path).upper()
        if fault["type"] == "extra_forbidden":
            raise _unknown(path, where) from None
        problem = fault["msg"].removeprefix("Value error, ")
        raise BadInput(
            f"The setting `{'.'.join(path)}` ({where}) is wrong: {problem}. Correct or remove it."
        ) from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(decode_text(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise BadInput(
            f"Cannot read {path}: {error}. Mend the file, or move it away to get the defaults."
        ) from error


def _read_environment() -> dict[str, Any]:
    known = ["PAWL_" + name.replace(".", "__").upper() for name in _known()]
    for variable in (name for name in os.environ if name.startswith("PAWL_") and name not in known):
        path = variable.removeprefix("PAWL_").lower().split("__")
        in_a_section = len(path) > 1 and path[0] in Settings.model_fields.keys() - {"model"}
        # Other programs may use the prefix too, so a name without `__` is refused only if it looks like a slip.
        if not in_a_section and (len(path) > 1 or difflib.get_close_matches(variable, known, cutoff=0.9)):
            raise _unknown(path, variable)
    try:
        ours = EnvSettingsSource(
            _Environment, env_prefix="PAWL_", env_nested_delimiter="__", env_ignore_empty=True
        )()
    except SettingsError as error:
        raise BadInput(f"A PAWL_ variable is wrong: {error}. Give a table or a list as JSON.") from error
    standard = {
        key: value for key in ("base_url", "api_key") if (value := os.environ.get(f"ANTHROPIC_{key.upper()}"))
    }
    return _merge({"provider": standard}, ours)


def _known() -> list[str]:
    known = list(Settings.model_fields)
    for section, field in Settings.model_fields.items():
        if isinstance(field.default, BaseModel):
            known += [f"{section}.{key}" for key in type(field.default).model_fields]
    return known


def _unknown(path: list[str], where: str) -> BadInput:
    name = ".".join(path)
    close = difflib.get_close_matches(name, _known(), n=1, cutoff=0.7)
    remedy = f"Did you mean `{close[0]}`?" if close else "Remove it; docs/settings.md lists the settings."
    return BadInput(f"Unknown setting `{name}` ({where}). {remedy}")


def _holds(table: Any, path: list[str]) -> bool:
    return not path or (isinstance(table, dict) and path[0] in table and _holds(table[path[0]], path[1:]))


def _merge(*layers: dict[str, Any]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            below = merged.get(key)
            if isinstance(value, dict) and isinstance(below, dict):
                merged[key] = _merge(below, value)
            elif value != {} or key not in merged:
                merged[key] = value
    return merged
