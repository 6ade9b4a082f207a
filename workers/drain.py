"""The worker's half of a drain: while a restart is due, turns that have begun go on and no other begins."""

import asyncio
from dataclasses import dataclass
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from activities.payloads import RoundRef
from pawl.agent.context import Runtime
from pawl.store.record.guardian_log import Supervision


@dataclass(frozen=True)
class HoldNewTurns(Interceptor):
    runtime: Runtime

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self.runtime)


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, runtime: Runtime) -> None:
        super().__init__(next)
        self._runtime = runtime

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        match input.args:
            case [RoundRef(round=0) as ref]:
                while self._must_wait(ref):
                    if activity.is_worker_shutdown():
                        raise ApplicationError(
                            "Pawl was restarting. Send the message again.",
                            category=ApplicationErrorCategory.BENIGN,
                        )  # Temporal gives the round to the next worker.
                    await asyncio.sleep(0.1)
        return await self.next.execute_activity(input)

    def _must_wait(self, ref: RoundRef) -> bool:
        store = self._runtime.store
        return (
            bool(Supervision(store).due())
            and not store.turns.started(store.turns.received(ref.turn)[0].stream, ref.turn)
            # With no guardian the restart would never come.
            and self._runtime.guardian.processes() is not None
        )
