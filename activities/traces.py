"""The interceptor that makes one trace for each turn, change and evaluation, across all of its activities.

Nothing is carried through Temporal. A conversation's workflow outlives any one trace, so the ids are derived from
the turn or change that an activity's argument names. Whichever worker or run takes it up arrives at the same ones,
and histories are the same with tracing on or off. The root span is made from the record, once the work has ended.
"""

import asyncio
import logging
import threading
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import Span, Tracer
from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from activities.payloads import ChangeRef, Ending, Progress, RoundRef, RunRef, TurnRef
from pawl.agent import genai, tracing
from pawl.base.encoding import canonical, digest
from pawl.base.messages import Text
from pawl.store.record.events import ChangeAdvanced, Replied, TurnFailed
from pawl.store.store import Store

log = logging.getLogger(__name__)

POLLS = ("look", "review_probation")
"""Activities that only poll. They get a span if they fail."""


class DerivedIds(RandomIdGenerator, threading.local):
    """Gives the next span the ids that were set for it, as the SDK takes them in no other way. Others are random."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        given, self.span_id = self.span_id, 0
        return given or super().generate_span_id()


@dataclass(frozen=True)
class Traces(Interceptor):
    store: Store
    tracer: Tracer
    ids: DerivedIds

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self)


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, traces: Traces) -> None:
        super().__init__(next)
        self._store, self._tracer, self._ids = traces.store, traces.tracer, traces.ids

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        ref, info = next(iter(input.args), None), activity.info()
        if isinstance(ref, RoundRef) and info.attempt == 1 and self._was_answered(ref):
            return await self.next.execute_activity(input)
        span = self._begin(ref, info)
        parent = tracing.Parent(self._tracer, trace.set_span_in_context(span), self._store.record.scope_of)
        try:
            with tracing.under(parent):
                result = await self.next.execute_activity(input)
        except (Exception, asyncio.CancelledError) as error:
            if _will_be_retried(info, error):
                span = self._tracer.start_span(
                    "failed attempt", parent.context, start_time=_ns(info.started_time)
                )
                span.set_attributes({"temporal.activity.attempt": info.attempt, "pawl.scope": _scope(ref)})
            if isinstance(error, ApplicationError):
                tracing.fail(
                    span, error.type or type(error).__name__, self._store.failures.in_words(error.message)
                )
            else:
                tracing.fail(span, type(error).__name__, str(error))
            span.end()
            raise
        waited = isinstance(result, Progress) and result.paused and not result.done
        if parent.has_children or (_subject(ref) and not waited and info.activity_type not in POLLS):
            span.end()
        try:
            self._send_root(ref, result)
        except Exception:
            log.exception("A trace is left without its root span.")
        return result

    def _was_answered(self, ref: TurnRef) -> bool:
        """Whether this is a repeat delivery of an ended turn. Not after a stop, which can precede every round."""
        ending = self._store.turns.ending(self._store.turns.received(ref.turn)[0].stream, ref.turn)
        return ending is not None and not (isinstance(ending, TurnFailed) and ending.cause == "stopped")

    def _begin(self, ref: object, info: activity.Info) -> Span:
        """Open one span for all attempts, so that the calls of a worker that died still get their parent."""
        execution, subject = f"{info.workflow_run_id}/{info.activity_id}", _subject(ref)
        span = self._start(
            info.activity_type, subject or execution, info.scheduled_time, subject and execution
        )
        attributes = {
            "temporal.workflow.type": info.workflow_type,
            "temporal.workflow.id": info.workflow_id,
            "temporal.run.id": info.workflow_run_id,
            "temporal.activity.attempt": info.attempt,
            "pawl.round": ref.round if isinstance(ref, RoundRef) else None,
            "pawl.scope": _scope(ref),
        }
        span.set_attributes(attributes)
        return span

    def _send_root(self, ref: object, result: object) -> None:
        match ref, result:
            case TurnRef() as turn, _:
                self._send_turn(turn)
            case Ending() as ending, _:
                self._send_change(ending.change)
            case RunRef(change=None) as run, Progress(done=True):
                if planned := self._store.record.find(run.run, "plan"):
                    self._start("evaluation", run.run, planned.at).end()

    def _send_turn(self, ref: TurnRef) -> None:
        received, message = self._store.turns.received(ref.turn)
        ended = self._store.record.find(received.stream, f"{ref.turn}:end")
        if ended is None or not isinstance(ended.payload, Replied | TurnFailed):
            return
        span = self._start("invoke_agent", ref.turn, received.at)
        attributes = {
            "gen_ai.conversation.id": received.stream.removeprefix("conversation/"),
            "pawl.scope": "live",
            "pawl.turn": ref.turn,
            "pawl.sender": message.sender.role,
        }
        span.set_attributes(attributes)
        tracing.quote(span, "gen_ai.input.messages", [genai.message("user", [Text(text=message.text)])])
        genai.describe_agent(span, genai.AGENT, self._store.turns.version(received.stream, ref.turn))
        genai.agent_ended(span, ended.payload)
        span.end(_ns(ended.at))

    def _send_change(self, change_id: str) -> None:
        """The root span of a change. Its goal, reason and evidence are left out."""
        change = self._store.changes.get(change_id)
        span = self._start("change", change.id, change.requested_at)
        if change.state == "failed":
            tracing.fail(span, "failed")
        shown = change.model_dump(include={"origin", "claim", "tier", "base", "candidate", "verdict"})
        span.set_attributes({f"pawl.change.{name}": value for name, value in shown.items()})
        span.set_attributes({"pawl.change": change.id, "pawl.outcome": change.state})
        last = None
        for event in self._store.record.read(change.id):
            step = event.payload.fields.get("step") if isinstance(event.payload, ChangeAdvanced) else None
            if step and step != last:
                span.add_event(last := step, timestamp=_ns(event.at))
        span.end()

    def _start(self, name: str, subject: str, began: datetime, execution: str | None = None) -> Span:
        """Start the root span of the subject's trace, or with `execution` that activity's span under the root."""
        ids, parent = self._ids, trace.INVALID_SPAN
        ids.trace_id, ids.span_id = _derived(subject, "trace", 128), _derived(subject, "root", 64)
        if execution:
            parent = trace.NonRecordingSpan(trace.SpanContext(ids.trace_id, ids.span_id, is_remote=False))
            ids.span_id = _derived(execution, "activity", 64)
        return self._tracer.start_span(name, trace.set_span_in_context(parent), start_time=_ns(began))


def _scope(ref: object) -> str | None:
    """Only a turn's activities are live. In a change, an error's text may quote a sealed case."""
    return "live" if isinstance(ref, TurnRef) else None


def _subject(ref: object) -> str | None:
    match ref:
        case TurnRef():
            return ref.turn
        case ChangeRef():
            return ref.change
        case RunRef():
            return ref.change or ref.run
    return None


def _will_be_retried(info: activity.Info, error: BaseException) -> bool:
    if isinstance(error, ApplicationError) and error.non_retryable:
        return False
    if (why := activity.cancellation_details()) and why.cancel_requested:
        return False
    most = info.retry_policy.maximum_attempts if info.retry_policy else 0
    return not most or info.attempt < most


def _derived(subject: str, purpose: str, bits: int) -> int:
    return int(digest(canonical([purpose, subject]))[: bits // 4], 16)


def _ns(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
