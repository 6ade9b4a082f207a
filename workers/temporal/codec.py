"""Encrypting what Pawl sends through Temporal: arguments, results, summaries, and failures' messages and stacks."""

import dataclasses
import os
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import DataConverter, DefaultFailureConverterWithEncodedAttributes, PayloadCodec

from pawl.base.errors import NotReady
from pawl.settings.temporal import TemporalSettings

ENCODING, KEY_ID = b"binary/encrypted", "encryption-key-id"
NONCE_BYTES = 12


def encrypting_converter(settings: TemporalSettings) -> DataConverter:
    return dataclasses.replace(
        pydantic_data_converter,
        payload_codec=_Codec(settings),
        failure_converter_class=DefaultFailureConverterWithEncodedAttributes,
    )


class _Codec(PayloadCodec):
    """AES-256-GCM. With only former keys it reads and does not encrypt. What was never encrypted is read as it is."""

    def __init__(self, settings: TemporalSettings) -> None:
        self._current = settings.payload_key_id
        self._ciphers = {name: AESGCM(bytes.fromhex(key)) for name, key in settings.payload_keys.items()}

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._seal(self._current, each) if self._current else each for each in payloads]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._open(each) if each.metadata.get("encoding") == ENCODING else each for each in payloads]

    def _seal(self, name: str, payload: Payload) -> Payload:
        nonce = os.urandom(NONCE_BYTES)
        sealed = self._ciphers[name].encrypt(nonce, payload.SerializeToString(), None)
        return Payload(metadata={"encoding": ENCODING, KEY_ID: name.encode()}, data=nonce + sealed)

    def _open(self, payload: Payload) -> Payload:
        name = payload.metadata.get(KEY_ID, b"").decode(errors="replace")[:40]
        if (cipher := self._ciphers.get(name)) is None:
            raise NotReady(
                f"A payload in Temporal is encrypted with the key {name}, which Pawl was not given. "
                "Add it to `temporal.former_payload_keys`."
            )
        try:
            return Payload.FromString(
                cipher.decrypt(payload.data[:NONCE_BYTES], payload.data[NONCE_BYTES:], None)
            )
        except (InvalidTag, ValueError):
            raise NotReady("A payload in Temporal was altered after it was encrypted.") from None
