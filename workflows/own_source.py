"""The workflow of one change to Pawl's own source, from request to branch. It has no step that adopts."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from activities.own_source import OwnSourceActivities
    from activities.payloads import ChangeStatus, QueuedChange

from workflows.steps import ChangeSteps


@workflow.defn
class OwnSourceWorkflow(ChangeSteps):
    @workflow.run
    async def run(self, change: QueuedChange) -> ChangeStatus:
        return await self._to_the_end(self._steps)

    async def _steps(self) -> None:
        for step, summary in (
            (OwnSourceActivities.propose_source, "Propose"),
            (OwnSourceActivities.commit_source, "Commit in the staging clone"),
            (OwnSourceActivities.verify_source, "Verify in the sandbox"),
        ):
            if not await self._step(step, summary):
                return
