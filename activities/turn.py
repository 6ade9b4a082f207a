"""Activities that run the rounds of a live turn, and record its failure."""

import asyncio
import contextlib
import functools
import time
from dataclasses import dataclass

from temporalio import activity

from activities.batches import drop_withdrawn_examples
from activities.interceptor import LONGEST_RETRY_AFTER
from activities.payloads import RoundRef, Sleep, TurnFailure
from evals.canary.review import review
from pawl.agent.calls import Stopped, Waiting
from pawl.agent.context import Control, RoundAccess, Runtime
from pawl.agent.round import run_round
from pawl.agent.tools.builtin import live_builtins
from pawl.agent.turn_sandboxes import TurnSandboxes
from pawl.agent.turn_setup import place_files, run_approved_call
from pawl.base.errors import ModelUnavailable
from pawl.improve.hearing import Hearing
from pawl.improve.undoing import start_new_versions
from pawl.store.conversations.drafts import Drafter
from pawl.store.conversations.people import Sender
from pawl.store.record.events import Event, TurnFailed

STOP_LOOK_SECONDS = 0.25
ROUNDS_SECONDS = 10
"""An activity begins no further round after this long, so that other turns get its slot."""


@dataclass(frozen=True)
class TurnActivities:
    runtime: Runtime
    control: Control
    hearing: Hearing

    @activity.defn
    async def run_round(self, ref: RoundRef) -> bool | Sleep:
        """Run rounds from `ref` on. Returns True once the turn has ended. An ended turn is not rerun."""
        store = self.runtime.store
        received, message = store.turns.received(ref.turn)
        async with contextlib.aclosing(TurnSandboxes()) as sandboxes:
            rounds = asyncio.create_task(self._run_rounds(received, message.sender, ref, sandboxes))
            try:
                while not (await asyncio.wait([rounds], timeout=STOP_LOOK_SECONDS))[0]:
                    if store.turns.ending(received.stream, ref.turn):  # The user stopped it.
                        return True
                return rounds.result()
            finally:
                if rounds.cancel():
                    await asyncio.wait([rounds])

    async def _run_rounds(
        self, received: Event, sender: Sender, ref: RoundRef, sandboxes: TurnSandboxes
    ) -> bool | Sleep:
        """A retry goes on from the last round on record, and returns once it is further: each round has all tries."""
        record, stream = self.runtime.store.record, received.stream
        deadline, round_, length = time.monotonic() + ROUNDS_SECONDS, ref.round, None
        if activity.info().attempt > 1:
            events = (event.payload for event in record.read(stream, after=received.seq))
            own = (each for each in events if getattr(each, "turn", None) == ref.turn)
            round_ = max([round_, *(getattr(each, "round", 0) for each in own)])
            length = record.length(stream)
        try:
            while not await self._run(stream, sender, ref.turn, round_, sandboxes):
                round_ += 1
                got_further = length is not None and record.length(stream) > length
                if got_further or time.monotonic() >= deadline or activity.is_worker_shutdown():
                    return Sleep(seconds=0, rounds_done=round_ - ref.round)
        except Waiting as waiting:
            return Sleep(seconds=waiting.seconds, rounds_done=round_ - ref.round)
        return True

    async def _run(
        self, stream: str, sender: Sender, turn: str, round_: int, sandboxes: TurnSandboxes
    ) -> bool:
        """Run one round. Returns whether the turn has ended."""
        runtime, store = self.runtime, self.runtime.store
        drafter = Drafter(store, stream, turn)
        scope = RoundAccess(
            stream,
            store.workspaces.of(sender),
            live_builtins(store),
            control=self.control,
            on_end=functools.partial(review, store),
            on_text=drafter.add,
        )
        if not store.turns.started(stream, turn):  # A later round need not wait for the write lock.
            if store.turns.ending(stream, turn):  # Its message was withdrawn.
                return True
            if round_ == 0:
                await self.hearing.before(turn)
                await drop_withdrawn_examples(store)
                await start_new_versions(runtime)
                await place_files(runtime, scope, turn)
            store.turns.start_live(stream, turn)
        try:
            if round_ == 0:
                await run_approved_call(runtime, scope, turn)
            return await run_round(runtime, scope, turn, round_, sandboxes) is not None
        except Stopped:
            return True
        except ModelUnavailable as outage:
            await _sit_out(outage)
            raise
        finally:
            drafter.void()

    @activity.defn
    async def fail_turn(self, failure: TurnFailure) -> None:
        store = self.runtime.store
        stream = store.turns.received(failure.turn)[0].stream
        store.turns.start_live(stream, failure.turn)
        reason = store.failures.in_words(failure.reason)
        store.turns.end(stream, TurnFailed(turn=failure.turn, cause="outage", reason=reason))
        review(store)


async def _sit_out(outage: ModelUnavailable) -> None:
    """Wait out `retry_after` here: a stop cannot cut Temporal's retry delay short, so the next message would wait."""
    info = activity.info()
    if outage.retry_after and info.retry_policy and info.attempt < info.retry_policy.maximum_attempts:
        seconds = min(outage.retry_after, LONGEST_RETRY_AFTER).total_seconds()
        try:
            await asyncio.wait_for(activity.wait_for_worker_shutdown(), seconds)
        except TimeoutError:
            outage.retry_after = None
