"""Exports spans to an OpenTelemetry collector. Imported only when an endpoint is set.

The provider is never made the global one: libraries such as `mcp` would then export spans that nothing has
scrubbed, and send trace ids to other people's servers.
"""

import json
import logging
import os
import threading
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

import requests
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from pawl.agent.tracing import Span, Tracer
from pawl.base.addresses import is_loopback
from pawl.base.wording import excerpt
from pawl.settings.telemetry import TelemetrySettings
from pawl.store.store import Store

log = logging.getLogger(__name__)

SEND_EVERY_MS = 1000
MAX_WAITING_SPANS = 2048
SPANS_A_REQUEST = 64
FLUSH_SECONDS = 1
MAX_TEXT_CHARS = 4000
MAX_ATTRIBUTE_CHARS = 32_000
_LIBRARY_LOGS = (OTLPSpanExporter.__module__, "opentelemetry.sdk._shared_internal")


class Export:
    """Scrubs spans and queues them for a background thread to send. If the queue is full, the oldest are dropped."""

    def __init__(self, settings: TelemetrySettings, store: Store) -> None:
        self._vault, self._ids, self._sender = store.vault, _GivenIds(), _Sender(settings)
        for name, key in settings.keys.items():
            store.vault.also_hide(key, f"telemetry.headers.{name}")
        about = {
            "service.name": "pawl",
            "service.version": version("pawl-agent"),
            "pawl.agent": store.agent_id,
        }
        about |= settings.resource | (
            {"service.name": settings.service_name} if settings.service_name else {}
        )
        self._provider = TracerProvider(
            sampler=ALWAYS_ON,
            resource=Resource.create(self._vault.hidden().scrub_data(about)),
            shutdown_on_exit=False,
            id_generator=self._ids,
        )
        self._provider.add_span_processor(
            BatchSpanProcessor(self._sender, MAX_WAITING_SPANS, SEND_EVERY_MS, SPANS_A_REQUEST)
        )
        self._otel = self._provider.get_tracer("pawl", about["service.version"])
        self.tracer = Tracer(self._export, store.record.scope_of, settings.content)

    def close(self) -> None:
        """Send what is left. A collector that is known to be down is not waited for, and no other for long."""
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(0 if self._sender.failing else FLUSH_SECONDS)

    def _export(self, span: Span) -> None:
        try:
            self._queue(span)
        except Exception:
            log.exception("A span is left out of its trace.")

    def _queue(self, span: Span) -> None:
        scrub = self._vault.hidden().scrub_data
        attributes = {name: value for name, value in span.attributes.items() if value is not None}
        if span.error:
            attributes["error.type"] = span.error
        # Scrubbed before it is cut, or half of a secret could be left.
        attributes = _fit(scrub(attributes))
        if span.shows_content:
            attributes |= {name: _as_text(_fit(scrub(value))) for name, value in span.content.items()}
        parent = Context()
        if span.parent_id:
            sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)
            above = trace.SpanContext(span.trace_id, span.parent_id, is_remote=False, trace_flags=sampled)
            parent = trace.set_span_in_context(trace.NonRecordingSpan(above), parent)
        self._ids.span = span
        kind = trace.SpanKind.CLIENT if span.is_client else trace.SpanKind.INTERNAL
        made = self._otel.start_span(
            _fit(scrub(span.name)), parent, kind, attributes, start_time=span.began_ns
        )
        for name, at_ns in span.events:
            made.add_event(name, timestamp=at_ns)
        if span.error:
            made.set_status(
                trace.StatusCode.ERROR, _fit(scrub(span.error_text)) if span.shows_content else None
            )
        # Temporal's clock gave the start, and may be ahead of this one.
        made.end(max(span.ended_ns, span.began_ns))


class _GivenIds(IdGenerator, threading.local):
    """Gives the SDK the ids of Pawl's own span, which it accepts in no other way."""

    span: Span

    def generate_trace_id(self) -> int:
        return self.span.trace_id

    def generate_span_id(self) -> int:
        return self.span.id


class _Sender(SpanExporter):
    """The OTLP exporter, wrapped to log an outage once, where the library would log each try."""

    def __init__(self, settings: TelemetrySettings) -> None:
        self.failing = False
        self._exporter = OTLPSpanExporter(
            endpoint=settings.endpoint,
            certificate_file=str(settings.certificate or "") or _trusted_by_requests(),
            client_key_file=str(settings.client_key or "") or None,
            client_certificate_file=str(settings.client_certificate or "") or None,
            headers=settings.headers,
            timeout=settings.timeout_seconds,
            compression=Compression(settings.compression),
            session=_session(settings),
        )
        for name in _LIBRARY_LOGS:
            logging.getLogger(name).addFilter(self._is_news)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = self._exporter.export(spans)
        if self.failing and result is SpanExportResult.SUCCESS:
            log.warning("The collector takes traces again.")
        self.failing = result is not SpanExportResult.SUCCESS
        return result

    def shutdown(self) -> None:
        self._exporter.shutdown()  # type: ignore[no-untyped-call]
        for name in _LIBRARY_LOGS:
            logging.getLogger(name).removeFilter(self._is_news)

    def _is_news(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and not self.failing:
            self.failing = True
            log.warning(
                "Traces are being lost. Check the collector and `telemetry.endpoint`. %s", record.getMessage()
            )
        return False


def _trusted_by_requests() -> str | None:
    return os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")


def _session(settings: TelemetrySettings) -> requests.Session:
    """An HTTP session that ignores the environment, which could override the certificate or proxy loopback."""
    session, url = requests.Session(), settings.endpoint or ""
    if not is_loopback(urlsplit(url).hostname):
        session.proxies = requests.utils.get_environ_proxies(url)
    session.trust_env = False
    return session


def _fit(value: Any) -> Any:
    """The value with each text cut short and made valid UTF-8: one lone surrogate would lose the whole batch."""
    match value:
        case str():
            return excerpt(value, MAX_TEXT_CHARS).encode(errors="replace").decode()
        case dict():
            return {_fit(key): _fit(each) for key, each in value.items()}
        case list():
            return [_fit(each) for each in value]
    return value


def _as_text(value: Any) -> str:
    """JSON, unless it is text already. Of a list that is too long, the first entries are dropped."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) > MAX_ATTRIBUTE_CHARS and isinstance(value, list) and len(value) > 1:
        return _as_text(value[1:])
    return excerpt(text, MAX_ATTRIBUTE_CHARS)
