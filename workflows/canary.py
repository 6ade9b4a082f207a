"""Workflows that watch a version on live traffic: its canary before the adoption, and its probation after."""

from datetime import timedelta

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from activities.adopt import AdoptActivities
    from activities.canary import CanaryActivities
    from activities.payloads import ChangeRef
    from workflows.options import STEP, as_text
    from workflows.search import publish

from workflows.waking import Wakeable, heed_cancel

NEXT_IN_LINE = timedelta(seconds=15)
PROBATION_LOOK = timedelta(minutes=15)


def _goes_on() -> bool:
    heed_cancel()
    return not workflow.info().is_continue_as_new_suggested()


@workflow.defn
class CanaryWorkflow(Wakeable):
    """Renews the canary's lease until it ends. Without the lease the candidate gets no traffic."""

    @workflow.run
    async def run(self, change: ChangeRef) -> None:
        while _goes_on():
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
class ProbationWorkflow(Wakeable):
    """Ends a probation when its term is up. The tripwires are in the store, and do not depend on this."""

    @workflow.run
    async def run(self, change: ChangeRef) -> None:
        look = await workflow.execute_activity_method(AdoptActivities.look, change, summary="Look", **STEP)
        while _goes_on():
            status = await workflow.execute_activity_method(
                CanaryActivities.review_probation, change, summary="Review", **STEP
            )
            workflow.set_current_details(f"Watching it in real use. See `pawl show {change.change}`.")
            if look.searchable:
                publish(status)
            if not status.on_probation:
                return
            await self._rest(PROBATION_LOOK)
        workflow.continue_as_new(change)
