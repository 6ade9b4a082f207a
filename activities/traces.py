"""The interceptor that makes one trace for each turn, change and evaluation, across all of its activities.

Nothing is carried through Temporal. A conversation's workflow outlives any one trace, so the ids are derived from
the turn or change that an activity's argument names. Whichever worker or run takes it up arrives at the same ones,
and histories are the same with tracing on or off. The root span is made from the record, once the work has ended.
"""

import asyncio
import logging
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from activities.payloads import ChangeRef, Ending, Progress, RoundRef, RunRef, TurnRef
from pawl.agent import genai, tracing
from pawl.agent.tracing import Span, Tracer
from pawl.base.encoding import canonical, digest
from pawl.base.messages import Text
from pawl.store.record.events import ChangeAdvanced, Replied, TurnFailed
from pawl.store.store import Store

log = logging.getLogger(__name__)

POLLS = ("look", "review_probation")
"""Activities that only poll. They get a span if they fail."""


@dataclass(frozen=True)
class Traces(Interceptor):
    store: Store
    tracer: Tracer

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self.store, self.tracer)


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, store: Store, tracer: Tracer) -> None:
        super().__init__(next)
        self._store, self._tracer = store, tracer

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        ref, info = next(iter(input.args), None), activity.info()
        if isinstance(ref, RoundRef) and info.attempt == 1 and self._was_answered(ref):
            return await self.next.execute_activity(input)
        span, attempt_began = self._begin(ref, info), _ns(info.started_time)
        try:
            with tracing.under(span):
                result = await self.next.execute_activity(input)
        except (Exception, asyncio.CancelledError) as error:
            self._failed(span, ref, info, error, attempt_began)
            raise
        waited = isinstance(result, Progress) and result.paused and not result.done
        if span.has_children or (span.parent_id and not waited and info.activity_type not in POLLS):
            span.end()
        try:
            if root := self._root(ref, result):
                root.end()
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
        span = self._span(info.activity_type, subject or execution, _ns(info.scheduled_time))
        if subject:
            span.parent_id, span.id = span.id, _derived(execution, "activity", 64)
        span.attributes = {
            "temporal.workflow.type": info.workflow_type,
            "temporal.workflow.id": info.workflow_id,
            "temporal.run.id": info.workflow_run_id,
            "temporal.activity.attempt": info.attempt,
            "pawl.round": ref.round if isinstance(ref, RoundRef) else None,
        }
        return span

    def _failed(self, span: Span, ref: object, info: activity.Info, error: BaseException, began: int) -> None:
        failed = span
        if _will_be_retried(info, error):
            failed = span.child("failed attempt", {"temporal.activity.attempt": info.attempt})
            failed.began_ns = began
        failed.fail(error)
        if isinstance(error, ApplicationError):
            failed.error, failed.error_text = error.type or failed.error, error.message
        # In a change, an error's text may quote a sealed case.
        failed.shows_content = self._tracer.content and isinstance(ref, TurnRef)
        failed.end()

    def _root(self, ref: object, result: object) -> Span | None:
        match ref, result:
            case TurnRef() as turn, _:
                return self._turn(turn)
            case Ending() as ending, _:
                return self._change(ending.change)
            case RunRef(change=None) as run, Progress(done=True):
                planned = self._store.record.find(run.run, "plan")
                return self._span("evaluation", run.run, _ns(planned.at)) if planned else None
        return None

    def _turn(self, ref: TurnRef) -> Span | None:
        store = self._store
        received, message = store.turns.received(ref.turn)
        stream = received.stream
        ended = store.record.find(stream, f"{ref.turn}:end")
        if ended is None or not isinstance(ended.payload, Replied | TurnFailed):
            return None
        span = self._span("", ref.turn, _ns(received.at))
        span.ended_ns, span.shows_content = _ns(ended.at), self._tracer.content
        span.attributes = {
            "gen_ai.conversation.id": stream.removeprefix("conversation/"),
            "pawl.scope": "live",
            "pawl.turn": ref.turn,
            "pawl.sender": message.sender.role,
        }
        span.content["gen_ai.input.messages"] = [genai.message("user", [Text(text=message.text)])]
        genai.describe_agent(span, genai.AGENT, store.turns.version(stream, ref.turn))
        genai.agent_ended(span, ended.payload)
        return span

    def _change(self, change_id: str) -> Span:
        """The root span of a change. Its goal, reason and evidence are left out."""
        change = self._store.changes.get(change_id)
        span = self._span("change", change.id, _ns(change.requested_at))
        span.error = "failed" if change.state == "failed" else None
        shown = change.model_dump(include={"origin", "claim", "tier", "base", "candidate", "verdict"})
        span.attributes = {f"pawl.change.{name}": value for name, value in shown.items()}
        span.attributes |= {"pawl.change": change.id, "pawl.outcome": change.state}
        for event in self._store.record.read(change.id):
            step = event.payload.fields.get("step") if isinstance(event.payload, ChangeAdvanced) else None
            if step and not (span.events and span.events[-1][0] == step):
                span.events.append((step, _ns(event.at)))
        return span

    def _span(self, name: str, subject: str, began_ns: int) -> Span:
        trace_id, span_id = _derived(subject, "trace", 128), _derived(subject, "root", 64)
        return Span(self._tracer, name, trace_id, span_id, None, began_ns=began_ns)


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
