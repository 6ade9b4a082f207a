"""The harness's only door to the world. It enforces the ceilings and writes the events."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from runtime import history, routing
from runtime.calls import Round
from runtime.models import DISCARD
from runtime.protocol import CallModel, CallTool, Hello, ListTools, ReadHistory
from runtime.tool_calls import ToolCalls
from substrate.events import ModelCalled


@dataclass
class Broker(Round):
    """Serves one round."""

    _calls: Counter[str] = field(default_factory=Counter)

    async def serve(self, call: Hello | ReadHistory | ListTools | CallModel | CallTool) -> Any:
        """Raises `CeilingReached`, `Stopped`, `SpendRefused`, `SandboxUnavailable` or a `ModelError`."""
        self._calls[call.op] += 1
        key = f"{self.turn}:{self.round}:{call.op}:{self._calls[call.op]}"
        match call:
            case Hello():
                return {
                    "round": self.round - self.first_round,
                    "context_tokens": routing.context_tokens(self),
                }
            case ReadHistory():
                return history.page(
                    self.runtime.store, self.scope, self.turn, self.round, call.before, call.limit
                )
            case ListTools():
                return self._tools.listed(everything=call.everything)
            case CallModel():
                return history.model_result(await self._call_model(call, key))
            case CallTool():
                return history.tool_result(await self._tools.call(call, key))

    @cached_property
    def _tools(self) -> ToolCalls:
        return ToolCalls(self)

    async def _call_model(self, call: CallModel, key: str) -> ModelCalled:
        if isinstance(earlier := self.find(key), ModelCalled):
            return earlier
        self.check_ceilings()
        if shared := self._shared(call):
            # Its tokens, cost and time are charged here too, or sharing would make a candidate look cheap.
            called = shared.model_copy(update={"turn": self.turn, "round": self.round, "shared": True})
        else:
            on_text = self.scope.on_text if call.work == "chat" else None
            if on_text:
                on_text(DISCARD)  # The text of the call before is done with.
            called = await routing.call_model(self, call.work, call.request, on_text)
        return self.append(called, key)

    def _shared(self, call: CallModel) -> ModelCalled | None:
        """Matched by occurrence too: a harness that asks again must get another sample, not the same one."""
        if self.scope.shares_with is None:
            return None
        # The other version may route the same request to another model.
        wanted = (call.request.digest, routing.route_in(self, call.work)[0].label)
        theirs, ours = (
            [
                event.payload
                for event in self.runtime.store.record.read(stream)
                if isinstance(event.payload, ModelCalled)
                and (event.payload.request, event.payload.model) == wanted
            ]
            for stream in (self.scope.shares_with, self.scope.stream)
        )
        return theirs[len(ours)] if len(ours) < len(theirs) else None
