"""A stream's events as the harness may see them: no ids, times, costs or scope."""

from collections.abc import Iterator
from typing import Any

from runtime.context import Scope
from substrate.events import (
    ActionFinished,
    Event,
    HarnessChanged,
    ModelCalled,
    Payload,
    Replied,
    ToolFinished,
    TurnFailed,
    TurnHandedOver,
    TurnStarted,
)
from substrate.events.schedules import ReportsRecalled
from substrate.store import Store

KINDS = (
    "turn_started",
    "turn_handed_over",
    "harness_changed",
    "reports_recalled",
    "action_finished",
    "model_called",
    "tool_finished",
    "replied",
    "turn_failed",
)


def page(
    store: Store, scope: Scope, turn: str, round_: int, before: int | None, limit: int
) -> dict[str, Any]:
    """`entries`, oldest first, and the `before` that gives the page ahead of them, or None.

    The round's own calls are left out. A retried round therefore sees what its first attempt saw,
    makes the same calls, and is given their recorded results.
    """
    entries: list[dict[str, Any]] = []
    first = _first_shown(store, scope, turn)
    while len(entries) < limit:
        wanted = limit - len(entries)
        events = [event for event in _latest(store, scope, wanted, before) if event.seq >= first]
        entries += map(_entry, _visible(store, events, turn, round_))
        if len(events) < wanted:
            return {"entries": entries[::-1], "before": None}
        before = events[-1].seq
    return {"entries": entries[::-1], "before": before}


def _first_shown(store: Store, scope: Scope, turn: str) -> int:
    """The run of a scheduled task sees only itself, so that its thousandth costs what its first did."""
    started = store.turns.started(scope.stream, turn)
    if started and isinstance(started.payload, TurnStarted) and started.payload.sender.role == "scheduler":
        return started.seq
    return 0


def _latest(store: Store, scope: Scope, limit: int, before: int | None) -> list[Event]:
    """Newest first. A fork's events are numbered on from its parent's, so a cursor does not give it away."""
    if (fork := scope.forked_at) is None:
        return store.record.latest(scope.stream, KINDS, limit, before)
    own = store.record.latest(scope.stream, KINDS, limit, None if before is None else before - fork.seq)
    until = fork.seq + 1 if before is None else min(before, fork.seq + 1)
    return [
        *(event.model_copy(update={"seq": event.seq + fork.seq}) for event in own),
        *store.record.latest(fork.stream, KINDS, limit - len(own), until),
    ]


def _visible(store: Store, events: list[Event], turn: str, round_: int) -> Iterator[Payload]:
    with_calls: dict[str, set[str]] = {}
    for event in events:
        if isinstance(event.payload, ModelCalled | ToolFinished):
            with_calls.setdefault(event.stream, set()).add(event.payload.turn)
    handed_over_at = {
        handover.turn: handover.round
        for stream, turns in with_calls.items()
        for handover in store.turns.handovers(stream, turns).values()
    }
    for payload in (event.payload for event in events):
        if isinstance(payload, ModelCalled | ToolFinished):
            in_round = payload.turn == turn and payload.round >= round_
            if in_round or payload.round < handed_over_at.get(payload.turn, 0):
                continue
        if not isinstance(payload, TurnHandedOver) or payload.notice:
            yield payload


def _entry(payload: Payload) -> dict[str, Any]:
    match payload:
        case TurnStarted():
            return {"kind": "user", "text": payload.text}
        case ReportsRecalled() | HarnessChanged() | ActionFinished():
            return {"kind": "notice", "text": payload.text}
        case TurnHandedOver():
            return {"kind": "notice", "text": payload.notice}
        case ModelCalled():
            return {"kind": "model", **model_result(payload)}
        case ToolFinished():
            return {"kind": "tool", "call_id": payload.call_id, "name": payload.name, **tool_result(payload)}
        case Replied():
            return {"kind": "reply", "text": payload.text}
        case TurnFailed():
            return {"kind": "failure", "text": payload.reason, "cause": payload.cause}
    raise AssertionError(payload.kind)


def model_result(call: ModelCalled) -> dict[str, Any]:
    return call.response.model_dump(mode="json", exclude={"usage"})


def tool_result(call: ToolFinished) -> dict[str, Any]:
    return {"content": call.content, "is_error": call.is_error}
