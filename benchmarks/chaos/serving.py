"""The run's own HTTP servers."""

import contextlib
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass(frozen=True)
class Response:
    status: int
    pieces: Iterable[str] = ()
    headers: Mapping[str, str] = field(default_factory=dict)


def serve(respond: Callable[[Message, Any], Response]) -> ThreadingHTTPServer:
    """Answer each POST of JSON, on a free loopback port, until `shutdown`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            # The caller may be killed at any point.
            with contextlib.suppress(ConnectionError, json.JSONDecodeError):
                response = respond(
                    self.headers, json.loads(self.rfile.read(int(self.headers["content-length"] or 0)))
                )
                self.send_response(response.status)
                for name, value in response.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                for piece in response.pieces:
                    self.wfile.write(piece.encode())

        def log_message(self, *_: object) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
