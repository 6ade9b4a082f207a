"""The rounds of a live turn."""

import asyncio
import functools
from dataclasses import dataclass

from temporalio import activity

from activities.payloads import RoundRef, TurnFailure
from evals.canary.review import review
from runtime.builtin import live_builtins
from runtime.context import Control, Runtime, Scope
from runtime.round import run_round
from substrate.events import TurnFailed
from substrate.turns import conversation_stream

STOP_LOOK_SECONDS = 0.25


@dataclass(frozen=True)
class TurnActivities:
    runtime: Runtime
    control: Control

    @activity.defn
    async def run_round(self, ref: RoundRef) -> bool:
        """Whether the turn has ended. One that ended earlier is not run again."""
        store, stream = self.runtime.store, conversation_stream(ref.conversation)
        store.turns.start_live(stream, ref.turn)
        scope = Scope(
            stream,
            store.workspaces.of(store.turns.message(ref.turn).sender),
            live_builtins(store),
            control=self.control,
            on_end=functools.partial(review, store),
        )
        round_ = asyncio.create_task(run_round(self.runtime, scope, ref.turn, ref.round))
        try:
            while not (await asyncio.wait([round_], timeout=STOP_LOOK_SECONDS))[0]:
                if store.turns.ending(stream, ref.turn):  # The user stopped it.
                    return True
            return round_.result() is not None
        finally:
            if round_.cancel():
                await asyncio.wait([round_])

    @activity.defn
    async def fail_turn(self, failure: TurnFailure) -> None:
        store, stream = self.runtime.store, conversation_stream(failure.conversation)
        store.turns.start_live(stream, failure.turn)
        store.turns.end(stream, TurnFailed(turn=failure.turn, cause="outage", reason=failure.reason))
        review(store)
