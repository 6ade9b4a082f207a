"""`run_round`: the one path by which harness code ever runs a turn, live or under test."""

import asyncio
import contextlib
import json
import re
from collections.abc import AsyncIterator, Iterable
from typing import Any

from pawl.agent import genai, tracing
from pawl.agent.broker import Broker
from pawl.agent.bytecode import RUN_LOOP, compiled
from pawl.agent.calls import Stopped, Used
from pawl.agent.context import RoundAccess, Runtime
from pawl.agent.fallbacks import hand_on
from pawl.agent.protocol import EndRound, Malformed, Reply, read_call
from pawl.agent.refusals import Refusals
from pawl.agent.silence import judge_run
from pawl.agent.tools.builtin.waiting import WAIT
from pawl.agent.turn_sandboxes import TurnSandboxes
from pawl.base.encoding import canonical
from pawl.base.errors import ModelRejected
from pawl.base.wording import excerpt
from pawl.settings.limits import LOOP_OUTPUT_BYTES, CeilingReached, overran
from pawl.store.conversations.turns import Ending
from pawl.store.record.events import (
    Payload,
    Replied,
    ToolFinished,
    ToolStarted,
    TurnFailed,
    TurnHandedOver,
    TurnStarted,
)
from pawl.store.record.events.turns import TurnsLeftOut
from sandbox.protocol import Command, Limits, Mount, Process

TRACEBACK_CHARS = 5000
_FRAME = re.compile(r'File "/harness/([\w./-]{1,200})", line (\d{1,6})')


async def run_round(
    runtime: Runtime, scope: RoundAccess, turn: str, round_: int, sandboxes: TurnSandboxes | None = None
) -> Ending | None:
    """Run one round of a turn that has been started. Returns the turn's ending, once it has one.

    Whatever the harness does wrong ends the turn with a `TurnFailed`, or hands it to its fallback. What is not
    its fault (no model, no money, no sandbox) is raised, as `Waiting` is, and leaves the turn open, for the round
    to be run again. Give all the rounds of a turn the same `sandboxes`, or each starts its own.
    """
    store = runtime.store
    if ending := store.turns.ending(scope.stream, turn):
        return ending
    started = store.turns.started(scope.stream, turn)
    assert started is not None and isinstance(started.payload, TurnStarted), f"{turn} was not started"
    events = [event.payload for event in store.record.read(scope.stream, after=started.seq)]
    handover = next((event for event in reversed(events) if isinstance(event, TurnHandedOver)), None)
    version, first_round = started.payload.version, 0
    if handover:
        version, first_round, events = handover.version, handover.round, events[events.index(handover) :]
    if round_ < first_round:  # A retry of the round that handed the turn over.
        return None
    if any(isinstance(event, TurnsLeftOut) and event.round == round_ for event in events):  # Or was refused.
        return None
    broker = Broker(runtime, scope, version, turn, round_, Used.by(events), first_round, sandboxes=sandboxes)
    try:
        if round_ - first_round >= runtime.ceilings.rounds:
            raise CeilingReached("rounds", runtime.ceilings.rounds)
        most = runtime.ceilings.rounds_without_progress
        if round_ - max(last_progress(events) + 1, first_round) >= most:
            remedy = "It kept getting the same results. Have it check on a schedule"
            raise CeilingReached("rounds_without_progress", most, remedy)
        ending = await run_loop(broker)
    except CeilingReached as reached:
        ending = TurnFailed(turn=turn, cause="ceiling", reason=str(reached))
    except Stopped:
        return store.turns.ending(scope.stream, turn)
    if ending is None:
        return None
    if isinstance(ending, Replied) and broker.sender.role == "scheduler":
        await judge_run(runtime, scope.stream, ending)
    # Only a live reply is acted on at once. Any other is flushed with its score, or made again from the record.
    with store.db.transaction(durable=store.record.scope_of(scope.stream) == "live"):
        has_ended = store.turns.ending(scope.stream, turn) is not None
        if not has_ended and Refusals(broker).tries_again(ending):
            return None
        if not has_ended and isinstance(ending, TurnFailed) and hand_on(store, scope.stream, ending, round_):
            return None
        ending = store.turns.end(scope.stream, ending)
        if scope.on_end:
            scope.on_end()
    return ending


async def run_turn(runtime: Runtime, scope: RoundAccess, turn: str) -> Ending:
    """Run a turn to its end. After a crash, its earlier rounds are answered from the record."""
    if ending := runtime.store.turns.ending(scope.stream, turn):
        return ending
    with tracing.span(scope.stream, "invoke_agent") as span:
        if span:
            name = genai.AGENT if scope.entry == "agent" else scope.entry
            genai.describe_agent(span, name, runtime.store.turns.version(scope.stream, turn))
            span.set_attribute("pawl.stream", scope.stream)
        round_ = 0
        async with contextlib.aclosing(TurnSandboxes()) as sandboxes:
            while (ending := await run_round(runtime, scope, turn, round_, sandboxes)) is None:
                round_ += 1
                if runtime.between_rounds:
                    await runtime.between_rounds()
        if span:
            genai.agent_ended(span, ending)
    return ending


def on_loop_path(path: str) -> bool:
    """Whether the loop's sandbox gets this file. It gets no low-tier file, so none can change how it runs."""
    return not path.startswith(("tools/", "tests/"))


def _on_guests_path(path: str) -> bool:
    """As `on_loop_path`, for a guest: without the skills, notes, examples and hooks that were learnt from the owner."""
    return on_loop_path(path) and not path.startswith(("skills/", "prompts/notes/", "examples/", "hooks/"))


async def run_loop(broker: Broker) -> Ending | None:
    """Run the harness in a sandbox for one round. Returns the turn's ending, if any, without recording it."""
    runtime, ceilings = broker.runtime, broker.runtime.ceilings
    view, keep = ("guest", _on_guests_path) if broker.sender.is_guest else ("loop", on_loop_path)
    source = runtime.store.versions.checkout(broker.version, view, keep)
    limits = ceilings.limits(ceilings.turn_seconds + ceilings.loop_seconds, LOOP_OUTPUT_BYTES)
    argv, mounts = (*RUN_LOOP, broker.scope.entry), (Mount(source, "/harness"),)
    code = await compiled(runtime.sandbox, ceilings, runtime.store.versions.tree(broker.version))
    # The sandboxed program runs the harness only once its `hello` is answered.
    command = Command(argv, mounts, limits=limits, waits_for_input=True, preamble=code)
    sandboxes = broker.sandboxes or TurnSandboxes()
    async with sandboxes.loop(runtime.sandbox, command) as (process, first_call):
        ending = await _Dialogue(broker, process, limits).run(first_call)
    if ending or not broker.sandboxes:
        await sandboxes.end_loop()
    return ending


class _Dialogue:
    def __init__(self, broker: Broker, process: Process, limits: Limits) -> None:
        self._broker, self._process, self._limits = broker, process, limits
        self._ceilings = broker.runtime.ceilings
        self._own_time = Stopwatch(self._ceilings.loop_seconds)
        self._rejection: ModelRejected | None = None

    async def run(self, first_call: bytes) -> Ending | None:
        answer: dict[str, Any] | None = None
        for _ in range(self._ceilings.calls_per_round):
            line, first_call = first_call or await self._exchange(answer), b""
            if not line:
                return await self._failure()
            try:
                call = read_call(line)
            except Malformed as fault:
                answer = {"error": str(fault)}
                continue
            if isinstance(call, Reply):
                return Replied(turn=self._broker.turn, text=call.text)
            if isinstance(call, EndRound):
                return None
            try:
                answer, self._rejection = {"result": await self._broker.serve(call)}, None
            except ModelRejected as rejection:
                answer, self._rejection = {"error": str(rejection)}, rejection
        raise CeilingReached("calls_per_round", self._ceilings.calls_per_round)

    async def _exchange(self, answer: dict[str, Any] | None) -> bytes:
        """Send the last answer and wait for the next call. Only this time counts as the harness's own."""
        try:
            async with self._own_time.running():
                if answer is not None:
                    await self._process.send(json.dumps(answer).encode() + b"\n")
                return await self._process.read_line()
        except TimeoutError:
            raise CeilingReached("loop_seconds", self._ceilings.loop_seconds) from None

    async def _failure(self) -> TurnFailed:
        turn = self._broker.turn
        if self._rejection:
            return TurnFailed(turn=turn, cause="request", reason=str(self._rejection))
        try:
            outcome = await asyncio.wait_for(self._process.wait(), self._ceilings.loop_seconds)
        except TimeoutError:
            raise CeilingReached("loop_seconds", self._ceilings.loop_seconds) from None
        if outcome.exceeded:
            return TurnFailed(
                turn=turn, cause="ceiling", reason=f"The harness {overran(outcome.exceeded, self._limits)}."
            )
        printed = outcome.stderr.decode(errors="replace").strip()
        said = excerpt(printed.rpartition("\n")[2], 500) or f"it exited with status {outcome.exit_code}"
        frames = [(path, int(line)) for path, line in _FRAME.findall(printed[-TRACEBACK_CHARS:])]
        reason = f"The harness stopped without a reply: {said}"
        return TurnFailed(turn=turn, cause="harness", reason=reason, traceback=frames)


_NO_NEWS = re.compile(
    r"""
    \d\d?:\d\d:\d\d([.,]\d+)?                                # a time of day
    | \b1\d{9}(\d{3}|\.\d+)?\b                               # a Unix time
    | \b(\d{1,9}(\.\d{1,9})?\ ?(ms|s|secs?|seconds?|m|mins?|minutes?|h)\ ?){1,3}\b  # a time taken
    | \b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b          # a request's id
    """,
    re.VERBOSE,
)


def last_progress(events: Iterable[Payload]) -> int:
    """The last round in which a tool call, or its result, was new to the turn."""
    seen: set[tuple[bytes, str]] = set()
    call, last = b"", -1
    for event in events:
        if isinstance(event, ToolStarted):
            call = canonical([event.name, event.input])
        elif isinstance(event, ToolFinished) and event.name != WAIT.name:
            if (outcome := (call, _NO_NEWS.sub("", event.content))) not in seen:
                last = event.round
            seen.add(outcome)
    return last


TICK_SECONDS = 0.25


class Stopwatch:
    """Limits the harness's own time, without charging it for a worker that waits for the database's lock or CPU.

    Time is counted in ticks of the event loop, and one that comes late counts no more than one on time.
    """

    def __init__(self, seconds: float) -> None:
        self._left = seconds

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Raises `TimeoutError` when the allowance is used up."""
        loop = asyncio.get_running_loop()
        last = loop.time()
        timer: asyncio.TimerHandle

        def count() -> None:
            nonlocal last
            before, last = last, loop.time()
            self._left -= min(last - before, TICK_SECONDS)

        def tick() -> None:
            nonlocal timer
            count()
            if self._left > 0:
                timer = loop.call_later(min(self._left, TICK_SECONDS), tick)
            else:
                limit.reschedule(last)

        async with asyncio.timeout(None) as limit:
            timer = loop.call_later(min(self._left, TICK_SECONDS), tick)
            try:
                yield
            finally:
                timer.cancel()
                count()
