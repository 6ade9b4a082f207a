"""What a change's workflow does around each of its steps: hold for a pause, notice a cancel, show its status."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from datetime import datetime, timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import (
    FailureError,
    TerminatedError,
    is_cancelled_exception,
)

with workflow.unsafe.imports_passed_through():
    from activities.adopt import AdoptActivities, Outage
    from activities.payloads import ChangeRef, ChangeStatus, Ending, Look, QueuedChange
    from pawl.settings.temporal import Queue
    from pawl.store.changes.states import OPEN, State
    from workflows.options import CLOSING, STEP, TERMINATED, as_text, cause_of, step_on, type_of
    from workflows.search import publish

from workflows.waking import Wakeable, heed_cancel

WHILE_PAUSED = timedelta(hours=1)
"""The longest sleep while paused. `pawl resume` wakes the workflow sooner, and so does the sweep."""
SHORTEST_REST = timedelta(seconds=15)
OUTAGES = ("ModelUnavailable", "ModelDenied", "SandboxUnavailable", "ChangeCapReached")
"""Errors that say nothing about the change. To fail on one would forfeit its trial's error budget."""


class ChangeSteps(Wakeable):
    @workflow.init
    def __init__(self, change: QueuedChange) -> None:
        super().__init__()
        self._change, self._status, self._searchable = (
            ChangeRef(change=change.change),
            ChangeStatus(),
            False,
        )
        self._trains = change.trains

    async def _to_the_end(self, steps: Callable[[], Coroutine[Any, Any, None]]) -> ChangeStatus:
        """Run the steps, and record the outcome in the store however they end."""
        workflow.deprecate_patch("graded-adoption")  # The histories of 0.1.0 hold its marker.
        try:
            await steps()
        except (FailureError, asyncio.CancelledError) as error:
            if is_cancelled_exception(error):
                await self._record("cancelled", "Cancelled before adoption.")
                raise
            if isinstance(error.__cause__, TerminatedError):
                return await self._record("cancelled", TERMINATED)
            return await self._record("failed", cause_of(error), type_of(error))
        return await self._record("failed", "It ended without an outcome.")

    async def _step(
        self, step: Callable[..., Coroutine[Any, Any, ChangeStatus]], summary: str, queue: Queue = "turns"
    ) -> bool:
        """Run a step, and return whether the change goes on. A step that ends it has recorded why."""
        self._status = await self._activity(step, summary, queue)
        return self._status.state in OPEN

    async def _activity(
        self, step: Callable[..., Coroutine[Any, Any, Any]], summary: str, queue: Queue = "turns"
    ) -> Any:
        await self._sit_out_holds()
        return await self._through_outages(
            summary,
            lambda: workflow.execute_activity_method(step, self._change, summary=summary, **step_on(queue)),
        )

    async def _through_outages(self, summary: str, work: Callable[[], Awaitable[Any]]) -> Any:
        """Run `work`, pausing and retrying at an outage or a cap. It finds in the store what it had done."""
        first_failure: datetime | None = None
        while True:
            self._begin(summary)
            try:
                return await work()
            except FailureError as error:
                kind = type_of(error)
                if kind in ("DailyCapReached", "InitiativeHeld"):
                    await self._wait_at_cap()
                elif kind in OUTAGES and workflow.patched("pause-at-an-outage"):
                    first_failure = first_failure or workflow.now()
                    # A growing rest keeps the history short, however long the outage lasts.
                    rest = min(max((workflow.now() - first_failure) / 4, SHORTEST_REST), WHILE_PAUSED)
                    await self._wait_out(error, WHILE_PAUSED if kind == "ChangeCapReached" else rest)
                else:
                    raise
            await self._sit_out_holds()

    async def _sit_out_holds(self) -> None:
        while await self._is_held():
            self._show("Paused until `pawl resume`, or until other work is done")
            await self._rest(WHILE_PAUSED)

    async def _wait_at_cap(self) -> None:
        self._status = await workflow.execute_activity_method(
            AdoptActivities.hold_at_cap, self._change, summary="Note the spend cap", **STEP
        )
        self._show("Waiting for the spend cap")
        await self._rest(WHILE_PAUSED)

    async def _wait_out(self, error: FailureError, rest: timedelta) -> None:
        outage = Outage(
            change=self._change.change,
            cause=cause_of(error),
            at_its_cap=type_of(error) == "ChangeCapReached",
        )
        self._status = await workflow.execute_activity_method(
            AdoptActivities.hold_for_outage, outage, summary="Note the pause", **CLOSING
        )
        if self._status.state not in OPEN:
            raise error
        await self._release_queue()
        self._show("Paused")
        await self._rest(rest)

    async def _release_queue(self) -> None:
        if queue := workflow.info().parent:
            with contextlib.suppress(FailureError):  # A queue that is gone is not held up.
                await workflow.get_external_workflow_handle(queue.workflow_id).signal("release", self._change)

    async def _is_held(self) -> bool:
        self._begin("Looking for a pause")
        look: Look = await workflow.execute_activity_method(
            AdoptActivities.look, self._change, summary="Look for a pause", **STEP
        )
        self._searchable = look.searchable
        return look.held

    async def _record(self, state: State, reason: str, error_type: str | None = None) -> ChangeStatus:
        ending = Ending(change=self._change.change, state=state, reason=reason, error_type=error_type)
        self._status = await workflow.execute_activity_method(
            AdoptActivities.record, ending, summary="Record", **CLOSING
        )
        self._show(self._status.state.capitalize())
        return self._status

    def _begin(self, summary: str) -> None:
        heed_cancel()
        self._show(summary)

    def _show(self, doing: str) -> None:
        status = self._status
        touched = f"Tier {status.tier}: {as_text(', '.join(status.paths))}" if status.tier else ""
        more = f"`pawl show {self._change.change}` says why."
        workflow.set_current_details("\n\n".join(filter(None, [f"**{doing}**", touched, more])))
        if self._searchable:
            publish(status)
