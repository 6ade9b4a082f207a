"""Activities that run the rounds of a live turn, and record its failure."""

import asyncio
import functools
from dataclasses import dataclass

from temporalio import activity

from activities.interceptor import LONGEST_RETRY_AFTER
from activities.payloads import RoundRef, Sleep, TurnFailure
from evals.canary.review import review
from pawl.agent.calls import Stopped, Waiting
from pawl.agent.context import Control, RoundAccess, Runtime
from pawl.agent.round import run_round
from pawl.agent.tools.builtin import live_builtins
from pawl.agent.turn_setup import place_files, run_approved_call
from pawl.base.errors import ModelUnavailable
from pawl.improve.hearing import Hearing
from pawl.improve.undoing import start_new_versions
from pawl.store.conversations.drafts import Drafter
from pawl.store.record.events import TurnFailed

STOP_LOOK_SECONDS = 0.25


@dataclass(frozen=True)
class TurnActivities:
    runtime: Runtime
    control: Control
    hearing: Hearing

    @activity.defn
    async def run_round(self, ref: RoundRef) -> bool | Sleep:
        """Run one round. Returns whether the turn has ended, or how long to sleep. An ended turn is not rerun."""
        store = self.runtime.store
        stream = store.turns.received(ref.turn)[0].stream
        round_ = asyncio.create_task(self._run(stream, ref))
        try:
            while not (await asyncio.wait([round_], timeout=STOP_LOOK_SECONDS))[0]:
                if store.turns.ending(stream, ref.turn):  # The user stopped it.
                    return True
            return round_.result()
        finally:
            if round_.cancel():
                await asyncio.wait([round_])

    async def _run(self, stream: str, ref: RoundRef) -> bool | Sleep:
        runtime, store = self.runtime, self.runtime.store
        drafter = Drafter(store, stream, ref.turn)
        scope = RoundAccess(
            stream,
            store.workspaces.of(store.turns.message(ref.turn).sender),
            live_builtins(store),
            control=self.control,
            on_end=functools.partial(review, store),
            on_text=drafter.add,
        )
        if not store.turns.started(stream, ref.turn):  # A later round need not wait for the write lock.
            if ref.round == 0:
                await self.hearing.before(ref.turn)
                await start_new_versions(runtime)
                await place_files(runtime, scope, ref.turn)
            store.turns.start_live(stream, ref.turn)
        try:
            if ref.round == 0:
                await run_approved_call(runtime, scope, ref.turn)
            return await run_round(runtime, scope, ref.turn, ref.round) is not None
        except Waiting as waiting:
            return Sleep(seconds=waiting.seconds)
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
        store.turns.end(stream, TurnFailed(turn=failure.turn, cause="outage", reason=failure.reason))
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
