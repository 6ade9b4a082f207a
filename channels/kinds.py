"""The kinds of channel. A kind's module, and its library, is imported only when a channel needs it."""

import importlib
from collections.abc import Mapping
from typing import Any, Protocol, cast

from pydantic import BaseModel, ValidationError

from channels.transport import Traits, Transport
from substrate.channels import Channel, secret_name
from substrate.errors import BadInput
from substrate.store import Store

KINDS = ("telegram", "slack", "discord", "email", "irc", "webhook")


class Kind(Protocol):
    Options: type[BaseModel]
    SECRETS: tuple[str, ...]
    TRAITS: Traits

    def connect(self, options: Any, secrets: Mapping[str, str]) -> Transport: ...


def load(kind: str) -> Kind:
    if kind not in KINDS:
        raise BadInput(f"There is no kind of channel {kind!r}. Give one of: {', '.join(KINDS)}.")
    return cast(Kind, importlib.import_module(f"channels.transports.{kind}"))


def read_options(kind: Kind, given: Mapping[str, Any]) -> BaseModel:
    try:
        return kind.Options.model_validate(given)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, each['loc'])) or 'options'}: {each['msg']}" for each in error.errors()
        )
        known = ", ".join(kind.Options.model_fields) or "none"
        raise BadInput(f"{problems}. Give each option as --set KEY=VALUE. This kind has: {known}.") from None


def read_secrets(store: Store, kind: Kind, channel: Channel) -> dict[str, str]:
    binding = f"channel:{channel.name}"
    return {each: store.vault.reveal(secret_name(channel.name, each), binding) for each in kind.SECRETS}
