"""What a change's workflow does around each of its steps: hold for a pause, notice a cancel, show its standing."""

import asyncio
from collections.abc import Callable, Coroutine
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    FailureError,
    TerminatedError,
    is_cancelled_exception,
)

with workflow.unsafe.imports_passed_through():
    from activities.adopt import AdoptActivities
    from activities.payloads import ChangeRef, Ending, Look, QueuedChange, Standing
    from substrate.changes import OPEN, State
    from substrate.roster import Queue
    from workflows.options import CLOSING, STEP, TERMINATED, as_text, cause_of, step_on
    from workflows.search import publish

from workflows.waking import Wakeable, heed_cancel

WHILE_PAUSED = timedelta(hours=1)
"""`pawl resume` wakes the workflow, and so does the sweep."""


class ChangeSteps(Wakeable):
    @workflow.init
    def __init__(self, change: QueuedChange) -> None:
        super().__init__()
        self._change, self._standing, self._searchable = ChangeRef(change=change.change), Standing(), False
        self._trains = change.trains

    @property
    def _graded(self) -> bool:
        """False in a history from before there were canaries and pauses. Such a change asks the owner instead."""
        return workflow.patched("graded-adoption")

    async def _to_the_end(self, steps: Callable[[], Coroutine[Any, Any, None]]) -> Standing:
        """However the steps end, the store says so afterwards."""
        try:
            await steps()
        except (FailureError, asyncio.CancelledError) as error:
            if is_cancelled_exception(error):
                await self._record("cancelled", "Cancelled before adoption.")
                raise
            if isinstance(error.__cause__, TerminatedError):
                return await self._record("cancelled", TERMINATED)
            return await self._record("failed", cause_of(error))
        return await self._record("failed", "It ended without an outcome.")

    async def _step(
        self, step: Callable[..., Coroutine[Any, Any, Standing]], summary: str, queue: Queue = "turns"
    ) -> bool:
        """Returns whether the change goes on. A step that ends it has recorded why."""
        self._standing = await self._activity(step, summary, queue)
        return self._standing.state in OPEN

    async def _activity(
        self, step: Callable[..., Coroutine[Any, Any, Any]], summary: str, queue: Queue = "turns"
    ) -> Any:
        while True:
            while self._graded and await self._is_held():
                self._show("Paused until `pawl resume`")
                await self._rest(WHILE_PAUSED)
            self._begin(summary)
            try:
                return await workflow.execute_activity_method(
                    step, self._change, summary=summary, **step_on(queue)
                )
            except ActivityError as error:
                # No history from before this wait holds an error of this type, so it needs no patch.
                if not isinstance(error.cause, ApplicationError) or error.cause.type != "DailyCapReached":
                    raise
            await self._wait_at_cap()

    async def _wait_at_cap(self) -> None:
        self._standing = await workflow.execute_activity_method(
            AdoptActivities.hold_at_cap, self._change, summary="Note the spend cap", **STEP
        )
        self._show("Waiting for the spend cap")
        await self._rest(WHILE_PAUSED)

    async def _is_held(self) -> bool:
        self._begin("Looking for a pause")
        look: Look = await workflow.execute_activity_method(
            AdoptActivities.look, self._change, summary="Look for a pause", **STEP
        )
        self._searchable = look.searchable
        return look.held

    async def _record(self, state: State, reason: str) -> Standing:
        ending = Ending(change=self._change.change, state=state, reason=reason)
        self._standing = await workflow.execute_activity_method(
            AdoptActivities.record, ending, summary="Record", **CLOSING
        )
        self._show(self._standing.state.capitalize())
        return self._standing

    def _begin(self, summary: str) -> None:
        heed_cancel()
        self._show(summary)

    def _show(self, doing: str) -> None:
        standing = self._standing
        touched = f"Tier {standing.tier}: {as_text(', '.join(standing.paths))}" if standing.tier else ""
        workflow.set_current_details(
            "\n\n".join(filter(None, [f"**{doing}**", touched, as_text(standing.reason)]))
        )
        if self._searchable:
            publish(standing)
