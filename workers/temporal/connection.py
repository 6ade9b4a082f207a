"""Connecting to Temporal, with the owner's certificates and keys."""

import re
from pathlib import Path

from temporalio.client import Client
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import TLSConfig

from pawl.base.errors import BadInput, NotReady, PawlError
from pawl.settings.temporal import TemporalSettings

_PLAIN = TemporalSettings()
_REFUSALS = {
    "Unauthenticated|PermissionDenied": "did not accept Pawl's credentials. Check `temporal.api_key` and "
    "`temporal.namespace`",
    "NotValidForName": "has a certificate for another name. Check `temporal.server_name`",
    "InvalidCertificate": "has a certificate that Pawl does not trust. Check `temporal.certificate`",
    "AlertReceived": "turned down the TLS handshake. Check `temporal.client_certificate` and `temporal.client_key`",
    "InvalidMessage": "does not speak TLS. Check `temporal.address`, or set `temporal.tls = false`",
    "PrivateKeyParseError|CertificateParseError|InconsistentKeys": "was not tried, as a TLS file is not PEM or the "
    "key is another certificate's. Check the files that `[temporal]` names",
}
"""Explanations by pattern, since the SDK gives the cause only in its message."""


async def connect(
    address: str, namespace: str, settings: TemporalSettings = _PLAIN, *, quiet: bool = False
) -> Client:
    """Connect. Raises `NotReady` if a retry may help, else `BadInput`. Unless `quiet`, the SDK prints its retries."""
    runtime = Runtime(telemetry=TelemetryConfig(logging=None)) if quiet else None
    converter, theirs = pydantic_data_converter, settings if settings.address == address else _PLAIN
    if settings.payload_keys:
        from workers.temporal.codec import encrypting_converter  # Slow to import.

        converter = encrypting_converter(settings)
    try:
        return await Client.connect(
            address,
            namespace=namespace,
            data_converter=converter,
            runtime=runtime,
            tls=_tls(theirs) if theirs.uses_tls else False,
            api_key=theirs.api_key,
        )
    except (RuntimeError, ValueError) as error:
        # Without its cause, whose text the server has a part in.
        raise _explained(str(error), address, theirs) from None


def _tls(settings: TemporalSettings) -> TLSConfig:
    return TLSConfig(
        server_root_ca_cert=_read(settings.certificate),
        domain=settings.server_name,
        client_cert=_read(settings.client_certificate),
        client_private_key=_read(settings.client_key),
    )


def _read(path: Path | None) -> bytes | None:
    try:
        return path.read_bytes() if path else None
    except OSError as error:
        raise BadInput(f"Cannot read {path}, for TLS to Temporal: {error.strerror}. Mend that.") from error


def _explained(said: str, address: str, settings: TemporalSettings) -> PawlError:
    for pattern, words in _REFUSALS.items():
        if re.search(pattern, said):
            return BadInput(f"Temporal at {address} {words}.")
    text = f"Cannot reach Temporal at {address}. Run `pawl up`, or check `temporal.address`."
    if settings.address is None or "ConnectionRefused" in said or "dns error" in said:
        return NotReady(text)
    if settings.uses_tls:
        return NotReady(f"{text} If it wants a client certificate, check `temporal.client_certificate`.")
    return NotReady(f"{text} If it wants TLS, set `temporal.tls = true`.")
