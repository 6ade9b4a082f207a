"""An OTLP/HTTP collector on loopback, which decodes what it is sent with the protocol's own classes."""

import contextlib
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


@dataclass
class Received:
    name: str
    trace: bytes
    id: bytes
    parent: bytes
    attributes: dict
    error_text: str
    events: list


def _plain(value):
    if value.HasField("array_value"):
        return [_plain(each) for each in value.array_value.values]
    return getattr(value, value.WhichOneof("value"))


class Collector:
    def __init__(self):
        self.spans, self.bodies, self.headers = [], b"", []
        self.reached, self.answers = threading.Event(), threading.Event()
        self.answers.set()
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.answers.set()
        self._http.shutdown()
        self._http.server_close()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def tree(self, root):
        """Each span's name with its children's, in the order of their ends."""
        below = [self.tree(span) for span in self.spans if (span.trace, span.parent) == (root.trace, root.id)]
        return {root.name: below} if below else root.name

    def _take(self, body):
        self.bodies += body
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            self.spans += [
                Received(
                    span.name,
                    span.trace_id,
                    span.span_id,
                    span.parent_span_id,
                    {each.key: _plain(each.value) for each in span.attributes},
                    span.status.message,
                    [event.name for event in span.events],
                )
                for scope in resource.scope_spans
                for span in scope.spans
            ]

    def _handler(self):
        collector = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                collector.reached.set()
                collector.answers.wait(120)
                collector.headers.append(self.headers)
                collector._take(body)
                with contextlib.suppress(ConnectionError):
                    self.send_response(200 if self.path == "/v1/traces" else 404)
                    self.send_header("content-length", "0")
                    self.end_headers()

            def log_message(self, *_):
                pass

        return Handler
