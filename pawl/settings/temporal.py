"""Which Temporal Pawl uses and how it is let in: `[temporal]`. And what a worker takes on there: `[worker]`."""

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
    """Names a key, and tells nothing of it."""
    return hmac.digest(bytes.fromhex(payload_key), b"key id", "sha256")[:6].hex()


class TemporalSettings(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True):
    address: str | None = Field(default=None, pattern=r"^[^\s/]+:\d{1,5}$")
    namespace: str = "default"
    ui: str | None = None
    cli: Path | None = None
    queue_prefix: str = Field(default=DEFAULT_PREFIX, pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")
    search_attributes: bool = True
    tls: bool | None = Field(default=None, description="By default, on if any of the next five is set.")
    certificate: FilePath | None = Field(
        default=None, description="Of the authority that signed the server's."
    )
    client_certificate: FilePath | None = None
    client_key: FilePath | None = None
    server_name: str | None = Field(default=None, pattern=r"^[A-Za-z0-9._-]{1,253}$")
    api_key: str | None = Field(default=None, repr=False)
    payload_key: str | None = Field(default=None, repr=False)
    former_payload_keys: tuple[str, ...] = Field(default=(), repr=False)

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
        """All that can be read with, by id."""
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
    queues: tuple[Queue, ...] = Field(default=QUEUES, min_length=1)
    alive_file: Path | None = Field(
        default=None, description="Touched every few seconds while the record and Temporal answer."
    )

    @field_validator("queues")
    @classmethod
    def _each_once(cls, queues: tuple[Queue, ...]) -> tuple[Queue, ...]:
        return tuple(each for each in QUEUES if each in queues)
