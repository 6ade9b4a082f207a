"""Where traces go: `[telemetry]`, over OpenTelemetry's standard variables.

The variables are read into the settings, which reach the worker by pipe. So a header's key is in no process's
environment, Temporal's own exporter stays off, and `pawl up` notices a change.
"""

import os
import re
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel, Field, FilePath, PositiveFloat, ValidationError, field_validator

from pawl.base.errors import BadInput

TRACES_PATH = "/v1/traces"
_PLAIN = ("compression", "certificate", "client_certificate", "client_key")
_OR_OFF = "Correct it, or set OTEL_SDK_DISABLED=true to have Pawl ignore these variables."


class TelemetrySettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    endpoint: str | None = Field(
        default=None,
        repr=False,
        description="The OTLP/HTTP address for traces. It gets `/v1/traces` if it has no path.",
    )
    headers: dict[str, str] = Field(default={}, repr=False, description="Headers to send to the collector.")
    content: bool = Field(
        default=False, description="Also export the prompts, messages, tool calls and errors of live turns."
    )
    service_name: str | None = Field(
        default=None, min_length=1, description="The service's name in traces. By default `pawl`."
    )
    resource: dict[str, str] = Field(default={}, description="Further attributes of the service.")
    timeout_seconds: PositiveFloat = Field(
        default=10, description="Spans that the collector does not take in this time are dropped."
    )
    compression: Literal["none", "gzip", "deflate"] = Field(
        default="none", description="How exported spans are compressed."
    )
    certificate: FilePath | None = Field(
        default=None, description="A PEM file with the authority that signed the collector's certificate."
    )
    client_certificate: FilePath | None = Field(
        default=None, description="A PEM certificate, for mutual TLS."
    )
    client_key: FilePath | None = Field(default=None, description="The PEM key of that certificate.")

    @field_validator("endpoint")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        try:
            parts = urlsplit(url)
            fits = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:  # Its message quotes the address.
            fits = False
        if not fits:
            raise ValueError("it must be an OTLP/HTTP address such as http://127.0.0.1:4318")
        if "@" in parts.netloc:
            raise ValueError("a password belongs in a header, not in the address")
        return url if parts.path.strip("/") else parts._replace(path=TRACES_PATH).geturl()

    @field_validator("headers")
    @classmethod
    def _fit_a_request(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
                raise ValueError("a name or a value holds characters that no header has")
        return {name.lower(): value.strip() for name, value in headers.items()}

    @property
    def keys(self) -> dict[str, str]:
        """The headers that look like credentials. Hiding the others, such as a project's name, would spoil text."""
        return {
            name: value.rpartition(" ")[2]  # Without `Bearer` or `Basic`.
            for name, value in self.headers.items()
            if re.search("auth|key|token|secret|pass", name) or len(value) >= 20
        }


def read_otel_variables(own: Any) -> dict[str, Any]:
    """Settings from the `OTEL_` variables. If the section `own` names an endpoint too, they are all ignored."""
    own_endpoint = own.get("endpoint") if isinstance(own, dict) else None
    disabled = os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if disabled or os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() == "none":
        return {}
    given = {
        key: found for key in ("endpoint", "headers", "timeout", "protocol", *_PLAIN) if (found := _otlp(key))
    }
    # With no endpoint there is nothing to do, and with two, Pawl's own wins.
    if bool(own_endpoint) == ("endpoint" in given):
        return {}
    variable, protocol = given.pop("protocol", ("", "http/protobuf"))
    if protocol != "http/protobuf":
        raise BadInput(f"{variable} is {protocol[:40]!r}, and Pawl exports only http/protobuf. {_OR_OFF}")
    if "timeout" in given:
        given["timeout_seconds"] = given.pop("timeout")
    for key, variable in (("service_name", "OTEL_SERVICE_NAME"), ("resource", "OTEL_RESOURCE_ATTRIBUTES")):
        if value := os.environ.get(variable, "").strip():
            given[key] = (variable, value)
    return {"telemetry": {key: _parse(key, *found) for key, found in given.items()}}


def _otlp(key: str) -> tuple[str, str] | None:
    for variable in (f"OTEL_EXPORTER_OTLP_TRACES_{key.upper()}", f"OTEL_EXPORTER_OTLP_{key.upper()}"):
        if value := os.environ.get(variable, "").strip():
            return variable, value
    return None


def _parse(key: str, variable: str, text: str) -> Any:
    """Converts a variable to its setting. An error never quotes the value, which may hold a key."""
    value: Any = text
    if variable == "OTEL_EXPORTER_OTLP_ENDPOINT":
        value = text.rstrip("/") + TRACES_PATH
    elif key == "timeout_seconds":
        if not re.fullmatch(r"[0-9]{1,9}", text):
            raise BadInput(f"{variable} is not a whole number of milliseconds. {_OR_OFF}")
        value = int(text) / 1000
    elif key in ("headers", "resource"):
        pairs = [pair.partition("=") for pair in text.split(",") if pair.strip()]
        if not all(equals for _, equals, _ in pairs):
            raise BadInput(f"{variable} is not of the form name=value,name=value. {_OR_OFF}")
        value = {name.strip(): unquote(each).strip() for name, _, each in pairs}
    try:
        TelemetrySettings.model_validate({key: value})
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise BadInput(f"{variable} is wrong: {problem}. {_OR_OFF}") from None
    return value
