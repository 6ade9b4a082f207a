"""A version on live traffic: its canary before the adoption, and its probation after."""

import asyncio
import contextlib
from datetime import timedelta

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from activities.adopt import AdoptActivities
    from activities.canary import CanaryActivities
    from activities.payloads import ChangeRef
    from workflows.options import STEP, as_text
    from workflows.search import publish

NEXT_IN_LINE = timedelta(seconds=15)
PROBATION_LOOK = timedelta(minutes=15)


class _Wakeable:
    def __init__(self) -> None:
        self._woken = False

    @workflow.signal
    def wake(self) -> None:
        """Look at the record again. This grants nothing."""
        self._woken = True

    async def _rest(self, longest: timedelta) -> None:
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._woken, timeout=longest)
        self._woken = False

    def _goes_on(self) -> bool:
        if workflow.cancellation_reason() is not None:  # It arrived just as an activity succeeded.
            raise asyncio.CancelledError
        return not workflow.info().is_continue_as_new_suggested()


@workflow.defn
class CanaryWorkflow(_Wakeable):
    """The candidate has a share of traffic for as long as this renews its lease, and not a moment by right."""

    @workflow.run
    async def run(self, change: ChangeRef) -> None:
        while self._goes_on():
            progress = await workflow.execute_activity_method(
                CanaryActivities.hold_canary, change, summary="Hold the lease", **STEP
            )
            workflow.set_current_details(as_text(progress.summary))
            if progress.done:
                return
            if progress.paused:
                await self._rest(NEXT_IN_LINE)
        workflow.continue_as_new(change)


@workflow.defn
class ProbationWorkflow(_Wakeable):
    """Ends a probation when its term is up. The tripwires are in the store, and do not depend on this."""

    @workflow.run
    async def run(self, change: ChangeRef) -> None:
        look = await workflow.execute_activity_method(AdoptActivities.look, change, summary="Look", **STEP)
        while self._goes_on():
            standing = await workflow.execute_activity_method(
                CanaryActivities.review_probation, change, summary="Review", **STEP
            )
            workflow.set_current_details(as_text(standing.reason))
            if look.searchable:
                publish(standing)
            if not standing.on_probation:
                return
            await self._rest(PROBATION_LOOK)
        workflow.continue_as_new(change)
