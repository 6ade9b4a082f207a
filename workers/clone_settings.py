"""A clone's `pawl.toml`. A section that is not named here stays behind, so a new one is never copied by mistake."""

import tomllib
from collections.abc import Collection
from typing import Any
from urllib.parse import urlsplit

import tomli_w

from substrate.encoding import decode_text
from substrate.home import Home
from substrate.scrubbing import MIN_CHARS
from workers.settings import Settings

MODEL_KEY = "provider.api_key"

_HEADING = "# Taken from the parent's settings. After a change, run `pawl up`.\n"
_INHERITED: dict[str, Any] = {
    **dict.fromkeys(("model", "provider", "models", "fallbacks", "spend", "limits", "policy"), True),
    **dict.fromkeys(("gate", "proposer", "canary", "weights", "scheduler", "sandbox", "clones"), True),
    "console": {"enabled"},
    "temporal": {"cli"},
}
_LEFT_OUT = {"provider": {"api_key"}, "policy": {"own_source"}, "weights": {"folder"}}
_ON_REQUEST = ("export", "temporal", "telemetry")


def clone_settings(parent: Home, settings: Settings, extras: Collection[str]) -> str:
    """From the settings in force, so that a cap or a policy that came from the environment binds the clone too."""
    values = settings.model_dump(
        mode="json", include=_INHERITED, exclude=_LEFT_OUT, exclude_defaults=True, exclude_none=True
    )
    if settings.local_model:  # A worker is given the port of its own embedded model.
        values.get("provider", {}).pop("base_url", None)
    for server in (values.get("provider", {}), *values.get("models", {}).values()):
        if "base_url" in server and "secrets" not in extras:
            parts = urlsplit(server["base_url"])
            server["base_url"] = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()
    if asked := [section for section in _ON_REQUEST if section in extras and parent.settings.exists()]:
        in_file = tomllib.loads(decode_text(parent.settings.read_bytes()))
        values |= {section: in_file[section] for section in asked if section in in_file}
    if "secrets" in extras and moves_key(settings):
        values.setdefault("provider", {})["secret"] = MODEL_KEY
    return _HEADING + tomli_w.dumps({name: value for name, value in values.items() if value != {}})


def moves_key(settings: Settings) -> bool:
    """Whether the main model has a key outside the vault. A clone that is given it keeps it inside."""
    key = settings.provider.api_key or ""
    return len(key) >= MIN_CHARS and not (settings.provider.secret or settings.local_model)
