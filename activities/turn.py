"""The rounds of a live turn."""

from dataclasses import dataclass

from temporalio import activity

from activities.payloads import RoundRef, TurnFailure
from runtime.builtin_tools import live_builtins
from runtime.context import Control, Runtime, Scope
from runtime.round import run_round
from substrate.events import TurnFailed
from substrate.turns import conversation_stream


@dataclass(frozen=True)
class TurnActivities:
    runtime: Runtime
    control: Control

    @activity.defn
    async def run_round(self, ref: RoundRef) -> bool:
        """Whether the turn has ended. One that ended earlier is not run again."""
        store, stream = self.runtime.store, conversation_stream(ref.conversation)
        store.turns.start_live(stream, ref.turn)
        scope = Scope(stream, store.workspaces.live(), live_builtins(self.control))
        return await run_round(self.runtime, scope, ref.turn, ref.round) is not None

    @activity.defn
    async def fail_turn(self, failure: TurnFailure) -> None:
        turns, stream = self.runtime.store.turns, conversation_stream(failure.conversation)
        turns.start_live(stream, failure.turn)
        turns.end(stream, TurnFailed(turn=failure.turn, cause="outage", reason=failure.reason))
