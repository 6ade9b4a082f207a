"""Rebuilds a finished turn's model requests by replaying its harness, as the record holds only their digests.

Each round is shown the history as it stood then, and gets the recorded results. No model or tool runs, and
nothing is written.
"""

import contextlib
from dataclasses import dataclass, field
from typing import Any

from pawl.agent.broker import Broker
from pawl.agent.calls import Used
from pawl.agent.context import RoundAccess, Runtime
from pawl.agent.models import closeness
from pawl.agent.protocol import CallModel, CallTool, Compact, Recall, Request
from pawl.agent.round import run_loop
from pawl.base.messages import ModelRequest
from pawl.settings.limits import CeilingReached
from pawl.store.conversations.lineage import Lineage
from pawl.store.record.events import Event, ModelCalled, TurnStarted

Call = tuple[ModelRequest, ModelCalled]


class _NotRecorded(Exception):
    pass


@dataclass
class _Retracer(Broker):
    made: list[Call] = field(default_factory=list)

    async def serve(self, call: Request) -> Any:
        key = f"{self.turn}:{self.round}:{call.op}:{self._calls[call.op] + 1}"
        match call:
            case Recall() | Compact() if self.find(key) is None:
                self._calls[call.op] += 1
                return "" if isinstance(call, Recall) else None
            case CallTool() if self.find(f"{key}:result") is None:
                raise _NotRecorded
            case CallModel():
                # Under other settings a harness may make as many calls as it did, but for other ends.
                if not isinstance(recorded := self.find(key), ModelCalled) or recorded.work != call.work:
                    raise _NotRecorded
                self.made.append((await self.completed(call), recorded))
        return await super().serve(call)

    async def _call_model(
        self, call: CallModel, key: str, *, for_summary: bool = False, aside: str = ""
    ) -> ModelCalled:
        """Return the recorded call. The broker makes calls of its own too, and none of them may reach a model."""
        if not isinstance(recorded := self.find(key), ModelCalled):
            raise _NotRecorded
        return recorded


async def retrace(runtime: Runtime, scope: RoundAccess, started: Event, events: list[Event]) -> list[Call]:
    """Each request of the turn with its recorded answer. Empty if the harness no longer makes the same calls."""
    assert isinstance(started.payload, TurnStarted)
    version, turn = started.payload.version, started.payload.turn
    lineage, made = Lineage(runtime.store.record, scope.stream), []
    calls = [each.payload for each in events if isinstance(each.payload, ModelCalled)]
    calls = [call for call in calls if not call.for_summary and call.work != closeness.WORK]
    for round_ in dict.fromkeys(call.round for call in calls):
        first = next(each for each in events if getattr(each.payload, "round", None) == round_)
        broker = _Retracer(runtime, scope, version, turn, round_, Used(), until=lineage.position(first))
        with contextlib.suppress(_NotRecorded, CeilingReached):
            await run_loop(broker)
        made += broker.made
    return made if len(made) == len(calls) else []
