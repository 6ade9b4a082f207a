"""The harness's only door to the world. It enforces the ceilings and writes the events."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from runtime import history
from runtime.ceilings import CeilingReached
from runtime.context import Runtime, Scope, Site, Tool, ToolOutput
from runtime.handover import INTERRUPTED, inherited_result
from runtime.protocol import CallModel, CallTool, Hello, ListTools, ReadHistory
from runtime.signatures import InvalidArguments
from runtime.tools import toolbox
from substrate.encoding import excerpt
from substrate.events import ModelCalled, Payload, ToolFinished, ToolStarted
from substrate.messages import ModelRequest

P = TypeVar("P", ModelCalled, ToolStarted, ToolFinished)


class Stopped(Exception):
    """The user has ended the turn."""


@dataclass
class Used:
    tokens: int = 0
    effort: int = 0
    usd: float = 0
    seconds: float = 0

    @classmethod
    def by(cls, payloads: Iterable[Payload]) -> "Used":
        used = cls()
        for payload in payloads:
            used.add(payload)
        return used

    def add(self, payload: Payload) -> None:
        if isinstance(payload, ModelCalled):
            self.tokens += payload.response.usage.tokens
            self.effort += payload.response.usage.effort
            self.usd += payload.cost_usd
        if isinstance(payload, ModelCalled | ToolFinished):
            self.seconds += payload.seconds


@dataclass
class Broker:
    """Serves one round. Calls are keyed by turn, round and index, so a retry gets the recorded results."""

    runtime: Runtime
    scope: Scope
    version: str
    turn: str
    round: int
    used: Used
    first_round: int = 0
    """Of this version's attempt. Later than 0 if the turn was handed over to it."""
    _calls: Counter[str] = field(default_factory=Counter)

    async def serve(self, call: Hello | ReadHistory | ListTools | CallModel | CallTool) -> Any:
        """Raises `CeilingReached`, `Stopped`, `SpendRefused`, `SandboxUnavailable` or a `ModelError`."""
        self._calls[call.op] += 1
        key = f"{self.turn}:{self.round}:{call.op}:{self._calls[call.op]}"
        match call:
            case Hello():
                return {
                    "round": self.round - self.first_round,
                    "context_tokens": self.runtime.model.context_tokens,
                }
            case ReadHistory():
                return history.page(
                    self.runtime.store, self.scope, self.turn, self.round, call.before, call.limit
                )
            case ListTools():
                return [tool.signature.spec.model_dump() for tool in self._tools.values()]
            case CallModel():
                return history.model_result(await self._call_model(call.request, key))
            case CallTool():
                return history.tool_result(await self._call_tool(call, key))

    @cached_property
    def _tools(self) -> dict[str, Tool]:
        offered = (tool for tool in self.scope.builtins if tool.signature.name not in self.runtime.withheld)
        return toolbox(offered, self.runtime.store.versions.tree(self.version))

    async def _call_model(self, request: ModelRequest, key: str) -> ModelCalled:
        if isinstance(earlier := self._find(key), ModelCalled):
            return earlier
        self._check_ceilings()
        if shared := self._shared(request.digest):
            # Its tokens, cost and time are charged here too, or sharing would make a candidate look cheap.
            called = shared.model_copy(update={"turn": self.turn, "round": self.round, "shared": True})
        else:
            called = await self.runtime.model.call(request, self.scope.stream, self.turn, self.round)
        return self._append(called, key)

    def _shared(self, request: str) -> ModelCalled | None:
        """Matched by occurrence too: a harness that asks again must get another sample, not the same one."""
        if self.scope.shares_with is None:
            return None
        theirs, ours = (
            [
                event.payload
                for event in self.runtime.store.record.read(stream)
                if isinstance(event.payload, ModelCalled) and event.payload.request == request
            ]
            for stream in (self.scope.shares_with, self.scope.stream)
        )
        return theirs[len(ours)] if len(ours) < len(theirs) else None

    async def _call_tool(self, call: CallTool, key: str) -> ToolFinished:
        if isinstance(earlier := self._find(f"{key}:result"), ToolFinished):
            return earlier
        began = time.monotonic()
        tool = self._tools.get(call.name)
        if self._find(key) and not (tool and tool.repeatable):
            output = ToolOutput(INTERRUPTED, is_error=True)
        else:
            self._check_ceilings()
            started = ToolStarted(turn=self.turn, round=self.round, **call.model_dump(exclude={"op"}))
            with self.runtime.store.db.transaction():
                if self.runtime.store.turns.ending(self.scope.stream, self.turn):
                    raise Stopped
                self._append(started, key)
            output = self._inherited(started) or await self._run_tool(tool, call)
        shown = excerpt(output.content, self.runtime.ceilings.tool_result_chars)
        whole = None if shown == output.content else self.runtime.store.artifacts.put(output.content.encode())
        finished = ToolFinished(
            turn=self.turn,
            round=self.round,
            call_id=call.call_id,
            name=call.name,
            content=shown,
            is_error=output.is_error,
            broke_limit=output.broke_limit,
            ran=output.ran,
            full_output=whole,
            seconds=time.monotonic() - began,
        )
        return self._append(finished, f"{key}:result")

    def _inherited(self, call: ToolStarted) -> ToolOutput | None:
        store, stream = self.runtime.store, self.scope.stream
        if not self.first_round or not (start := store.turns.started(stream, self.turn)):
            return None
        return inherited_result([event.payload for event in store.record.read(stream, start.seq)], call)

    async def _run_tool(self, tool: Tool | None, call: CallTool) -> ToolOutput:
        if tool is None:
            return ToolOutput(
                f"There is no tool {call.name!r}. There are: {', '.join(self._tools)}.",
                is_error=True,
                ran=False,
            )
        try:
            arguments = tool.signature.bind(call.input)
        except InvalidArguments as error:
            return ToolOutput(str(error), is_error=True, ran=False)
        site = Site(self.runtime, self.version, self.scope.workspace, self.scope.stream, self.turn)
        return await tool.run(site, arguments)

    def _check_ceilings(self) -> None:
        ceilings = self.runtime.ceilings
        for setting, used, most in (
            ("turn_tokens", self.used.tokens, ceilings.turn_tokens),
            ("turn_usd", self.used.usd, ceilings.turn_usd),
            ("turn_seconds", self.used.seconds, ceilings.turn_seconds),
        ):
            if used >= most:
                raise CeilingReached(setting, most)

    def _find(self, key: str) -> Payload | None:
        event = self.runtime.store.record.find(self.scope.stream, key)
        return event.payload if event else None

    def _append(self, payload: P, key: str) -> P:
        """If an overlapping attempt at this round wrote first, its event is the one that counts."""
        stored = self.runtime.store.record.append(self.scope.stream, payload, key).payload
        assert isinstance(stored, type(payload))
        self.used.add(payload)
        return stored
