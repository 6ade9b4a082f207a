"""Pawl's own tracing spans. None is made outside a traced activity, and OpenTelemetry is never imported here."""

import contextlib
import secrets
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from pawl.store.record.events import Scope


@dataclass(frozen=True)
class Tracer:
    export: Callable[["Span"], None]
    """Takes a finished span. It must neither block nor raise."""
    scope_of: Callable[[str], Scope | None]
    content: bool = False
    """Whether the owner has asked for the text of live turns to be exported."""


@dataclass
class Span:
    tracer: Tracer
    name: str
    trace_id: int
    id: int
    parent_id: int | None
    attributes: dict[str, Any] = field(default_factory=dict)
    began_ns: int = field(default_factory=time.time_ns)
    ended_ns: int = 0
    is_client: bool = False
    shows_content: bool = False
    content: dict[str, Any] = field(default_factory=dict)
    """Attributes that hold someone's words. Like `error_text`, they are exported only if `shows_content`."""
    events: list[tuple[str, int]] = field(default_factory=list)
    error: str | None = None
    error_text: str = ""
    has_children: bool = False

    def child(self, name: str, attributes: dict[str, Any]) -> "Span":
        self.has_children = True
        new_id = secrets.randbits(64) or 1
        return Span(self.tracer, name, self.trace_id, new_id, self.id, attributes)

    def fail(self, error: BaseException) -> None:
        self.error, self.error_text = type(error).__name__, str(error)

    def end(self) -> None:
        self.ended_ns = self.ended_ns or time.time_ns()
        self.tracer.export(self)


_current: ContextVar[Span | None] = ContextVar("span", default=None)


@contextlib.contextmanager
def under(span: Span | None) -> Iterator[None]:
    """Make `span` the parent of those that begin inside. With None, none does."""
    token = _current.set(span)
    try:
        yield
    finally:
        _current.reset(token)


def begin(stream: str, name: str) -> Span | None:
    """A span for work on `stream`. None where nothing is traced, which includes all sealed work."""
    if (parent := _current.get()) is None:
        return None
    if (scope := parent.tracer.scope_of(stream)) not in ("live", "shadow", "practice"):
        return None
    span = parent.child(name, {"pawl.scope": scope})
    # Not even in a practice episode: the version under test may be an owner's edit that quotes a sealed case.
    span.shows_content = parent.tracer.content and scope == "live"
    return span


@contextlib.contextmanager
def running(span: Span | None, *put_off: type[BaseException]) -> Iterator[None]:
    """End `span` with the block. An exception in `put_off` drops it, and any other marks it as failed."""
    try:
        with under(span):
            yield
    except BaseException as error:
        if span and not isinstance(error, put_off):
            span.fail(error)
            span.end()
        raise
    if span:
        span.end()
