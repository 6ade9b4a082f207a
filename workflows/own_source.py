"""One change to Pawl's own source, from request to branch. It has no step that adopts."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from temporalio import workflow
from temporalio.exceptions import FailureError, is_cancelled_exception

with workflow.unsafe.imports_passed_through():
    from activities.adopt import AdoptActivities
    from activities.own_source import OwnSourceActivities
    from activities.payloads import ChangeRef, Ending, Standing
    from substrate.changes import State
    from workflows.options import CLOSING, STEP, as_text, cause_of


@workflow.defn
class OwnSourceWorkflow:
    @workflow.init
    def __init__(self, change: ChangeRef) -> None:
        self._change = change

    @workflow.run
    async def run(self, change: ChangeRef) -> Standing:
        try:
            for step, summary in (
                (OwnSourceActivities.propose_source, "Propose"),
                (OwnSourceActivities.commit_source, "Commit in the staging clone"),
                (OwnSourceActivities.verify_source, "Verify in the sandbox"),
            ):
                if not await self._step(step, summary):
                    break
        except (FailureError, asyncio.CancelledError) as error:
            if is_cancelled_exception(error):
                await self._record("cancelled", "Cancelled before it was verified.")
                raise
            return await self._record("failed", cause_of(error))
        return await self._record("failed", "It ended without an outcome.")

    async def _step(self, step: Callable[..., Coroutine[Any, Any, Standing]], summary: str) -> bool:
        """Whether the change goes on. A step that ends it has recorded why."""
        # Temporal swallows a cancel that arrives just as the work it would have stopped succeeds.
        if workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        workflow.set_current_details(f"**{summary}**")
        standing: Standing = await workflow.execute_activity_method(
            step, self._change, summary=summary, **STEP
        )
        return standing.state == "running"

    async def _record(self, state: State, reason: str) -> Standing:
        """Clears up, and closes the change in this way unless one of its steps has closed it."""
        ending = Ending(change=self._change.change, state=state, reason=reason)
        standing: Standing = await workflow.execute_activity_method(
            AdoptActivities.record, ending, summary="Record", **CLOSING
        )
        workflow.set_current_details(f"**{standing.state.capitalize()}**\n\n{as_text(standing.reason)}")
        return standing
