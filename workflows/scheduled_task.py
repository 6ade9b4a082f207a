"""The workflow that a Temporal schedule starts. The store says whether a run is due, so a stray start does nothing."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from activities.payloads import FiringRef, TaskRef
    from activities.schedules import ScheduleActivities
    from workflows.options import STEP


@workflow.defn
class ScheduledTaskWorkflow:
    @workflow.run
    async def run(self, ref: TaskRef) -> None:
        firing = FiringRef(task=ref.task, firing=str(workflow.uuid4()))
        await workflow.execute_activity_method(ScheduleActivities.fire_task, firing, summary="Run it", **STEP)
