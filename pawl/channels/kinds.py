"""The kinds of channel. A kind's module, and its library, is imported only when a channel needs it."""

import contextlib
import importlib
from collections.abc import Mapping
from typing import Any, Protocol, cast

from pydantic import BaseModel, ValidationError

from pawl.base.errors import BadInput
from pawl.channels.transport import Traits, Transport
from pawl.store.store import Store

KINDS = ("telegram", "slack", "discord", "email", "irc", "webhook")


class Kind(Protocol):
    Options: type[BaseModel]
    SECRETS: tuple[str, ...]
    TRAITS: Traits

    def connect(self, options: Any, secrets: Mapping[str, str]) -> Transport: ...


def load(kind: str) -> Kind:
    if kind not in KINDS:
        raise BadInput(f"There is no kind of channel {kind!r}. Give one of: {', '.join(KINDS)}.")
    return cast(Kind, importlib.import_module(f"pawl.channels.transports.{kind}"))


def read_options(kind: Kind, given: Mapping[str, Any]) -> BaseModel:
    try:
        return kind.Options.model_validate(given)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, each['loc'])) or 'options'}: {each['msg']}" for each in error.errors()
        )
        known = ", ".join(kind.Options.model_fields) or "none"
        raise BadInput(f"{problems}. Give each option as --set KEY=VALUE. This kind has: {known}.") from None


def stored_secrets(store: Store, kind: Kind, channel: str) -> dict[str, str]:
    found = {}
    for each in (*kind.SECRETS, *getattr(kind, "OPTIONAL_SECRETS", ())):
        with contextlib.suppress(BadInput):
            found[each] = _reveal(store, channel, each)
    return found


def complete_secrets(store: Store, kind: Kind, channel: str, given: Mapping[str, str]) -> dict[str, str]:
    """`given`, with every secret that the kind requires. Raises the vault's `BadInput` if one is missing."""
    missing = (each for each in kind.SECRETS if each not in given)
    return {**given, **{each: _reveal(store, channel, each) for each in missing}}


def _reveal(store: Store, channel: str, secret: str) -> str:
    return store.vault.reveal(secret_name(channel, secret), binding(channel))


def secret_name(channel: str, secret: str) -> str:
    return f"{channel}_{secret}"


def binding(channel: str) -> str:
    return f"channel:{channel}"
