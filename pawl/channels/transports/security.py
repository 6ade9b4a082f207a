"""Validates a channel's addresses, certificates and tokens, so that its credentials reach only its service."""

import re
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from pawl.base.addresses import keeps_secrets
from pawl.channels.transport import Refused


def _private_url(url: str) -> str:
    if not (keeps_secrets(url) and re.fullmatch(r"[^\s@?#]+", url)):
        raise ValueError("it must be an https address with no credentials, or an http one on this machine")
    return url.rstrip("/")


def _certificates(name: str) -> str:
    path = Path(name).expanduser()
    if not path.is_absolute():
        raise ValueError("it must be an absolute path")
    try:
        ssl.create_default_context(cafile=path)
    except OSError as error:
        raise ValueError(f"it must be a PEM file of certificates ({error.strerror})") from None
    return str(path)


def _host(host: str) -> str:
    if not re.fullmatch(r"[\w.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*", host):
        raise ValueError("it must be a host's name or address, with no scheme or port")
    return host


ApiUrl = Annotated[str, AfterValidator(_private_url)]
Host = Annotated[str, AfterValidator(_host)]
CaFile = Annotated[str, AfterValidator(_certificates)]
"""Trusted in place of the system's certificates, for a server with a certificate of its own."""


def read_token(secrets: Mapping[str, str], name: str, pattern: str, looks_like: str) -> str:
    """A token, checked against `pattern` before a library can put it in a URL or a header, or quote it in an error."""
    if not re.fullmatch(pattern, token := secrets[name].strip(), re.ASCII):
        raise Refused(f"The channel's {name} is not one: it {looks_like}. Set it again.")
    return token
