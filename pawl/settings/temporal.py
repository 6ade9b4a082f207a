"""The sections `temporal`, for the server and its credentials, and `worker`, for the queues that a worker serves."""

import contextlib
import hmac
import re
from pathlib import Path
from typing import Literal, Self, get_args
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, FilePath, field_validator, model_validator

from pawl.base.addresses import is_loopback

Queue = Literal["turns", "evaluation", "training"]
QUEUES: tuple[Queue, ...] = get_args(Queue)


DEFAULT_PREFIX = "pawl"


def key_id(payload_key: str) -> str:
    """An id for a payload key, from which the key cannot be worked out."""
    return hmac.digest(bytes.fromhex(payload_key), b"key id", "sha256")[:6].hex()


class TemporalSettings(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True):
    address: str | None = Field(
        default=None,
        pattern=r"^[^\s/]+:\d{1,5}$",
        description="The `host:port` of an existing server, in place of the embedded one.",
    )
    namespace: str = Field(
        default="default", description="The namespace, which must exist. Several agents can share one."
    )
    ui: str | None = Field(default=None, description="The address of that server's UI, for links.")
    cli: Path | None = Field(
        default=None, description="The `temporal` program, if it is not on PATH and should not be fetched."
    )
    queue_prefix: str = Field(
        default=DEFAULT_PREFIX,
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$",
        description="The start of the task queues' names.",
    )
    search_attributes: bool = Field(
        default=True, description="Try to register Pawl's search attributes. Pawl works without them."
    )
    tls: bool | None = Field(
        default=None, description="Use TLS. By default it is on if any of the next five is set."
    )
    certificate: FilePath | None = Field(
        default=None, description="A PEM file with the authority to trust, in place of the system's."
    )
    client_certificate: FilePath | None = Field(
        default=None, description="A PEM certificate, for mutual TLS."
    )
    client_key: FilePath | None = Field(default=None, description="The PEM key of that certificate.")
    server_name: str | None = Field(
        default=None,
        pattern=r"^[A-Za-z0-9._-]{1,253}$",
        description="The name in the server's certificate. By default the host of `address`.",
    )
    api_key: str | None = Field(
        default=None, repr=False, description="An API key. Without TLS it is sent only to loopback."
    )
    payload_key: str | None = Field(
        default=None,
        repr=False,
        description="64 hexadecimal digits that encrypt the payloads in workflow histories.",
    )
    former_payload_keys: tuple[str, ...] = Field(
        default=(), repr=False, description="Earlier payload keys, which are used only to read."
    )

    @field_validator("certificate", "client_certificate", "client_key")
    @classmethod
    def _is_absolute(cls, path: Path | None) -> Path | None:
        return path and path.absolute()

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: str | None) -> str | None:
        if key and not re.fullmatch(r"[!-~]+", key := key.strip()):
            raise ValueError("it holds characters that no key has")
        return key or None

    @field_validator("payload_key")
    @classmethod
    def _is_a_key(cls, key: str | None) -> str | None:
        return _checked_key(key) if key else None

    @field_validator("former_payload_keys")
    @classmethod
    def _are_keys(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(_checked_key, keys))

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if bool(self.client_certificate) != bool(self.client_key):
            raise ValueError("`client_certificate` and `client_key` go together")
        if self.address is None and self.is_secured:
            raise ValueError("TLS and `api_key` need `address`, as the embedded server has neither")
        if self.tls is False and (self.certificate or self.client_key or self.server_name):
            raise ValueError("`tls` is false, yet a certificate or `server_name` is set")
        if self.tls is False and self.api_key and not is_loopback(next(iter(self.hosts), None)):
            raise ValueError("with `tls` false, `api_key` would cross the network in the clear")
        return self

    @property
    def uses_tls(self) -> bool:
        implied = self.certificate or self.client_key or self.server_name or self.api_key
        return bool(implied) if self.tls is None else self.tls

    @property
    def is_secured(self) -> bool:
        return self.uses_tls or self.api_key is not None

    @property
    def payload_keys(self) -> dict[str, str]:
        """The current key and the former ones, by id."""
        return {key_id(key): key for key in (self.payload_key, *self.former_payload_keys) if key}

    @property
    def payload_key_id(self) -> str | None:
        return self.payload_key and key_id(self.payload_key)

    @property
    def hosts(self) -> tuple[str, ...]:
        found = []
        for each in filter(None, (self.address, self.ui)):
            with contextlib.suppress(ValueError):
                found.append(urlsplit(each if "//" in each else f"//{each}").hostname)
        return tuple(filter(None, found))


def _checked_key(key: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", key.strip()):
        raise ValueError("a payload key is 64 hexadecimal digits, as from `openssl rand -hex 32`")
    return key.strip()


class WorkerSettings(BaseModel, frozen=True, extra="forbid"):
    queues: tuple[Queue, ...] = Field(
        default=QUEUES,
        min_length=1,
        description="The task queues that a worker serves, unless it is given `--queue`.",
    )
    alive_file: Path | None = Field(
        default=None,
        description="A file for health checks, touched every 5 seconds while the record and Temporal answer.",
    )

    @field_validator("queues")
    @classmethod
    def _each_once(cls, queues: tuple[Queue, ...]) -> tuple[Queue, ...]:
        return tuple(each for each in QUEUES if each in queues)
