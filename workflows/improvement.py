"""The workflow of one change to the harness: propose or train, build, test, canary, adopt, then probation."""

import contextlib
from collections.abc import Callable, Coroutine
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import FailureError

with workflow.unsafe.imports_passed_through():
    from activities.adopt import AdoptActivities
    from activities.build import BuildActivities
    from activities.canary import CanaryActivities
    from activities.fixed_point import FixedPointActivities
    from activities.payloads import ChangeStatus, QueuedChange, RunRef
    from activities.propose import ProposeActivities
    from activities.train import TrainActivities
    from activities.trial import TrialActivities
    from workflows.options import part_of

from workflows.canary import CanaryWorkflow, ProbationWorkflow
from workflows.runs import EvaluationWorkflow, ShadowWorkflow, TrialWorkflow
from workflows.steps import ChangeSteps

RECHECK = timedelta(days=1)
"""How often a waiting change looks at the record unasked, in case it was closed while Pawl was down."""


@workflow.defn
class ImprovementWorkflow(ChangeSteps):
    @workflow.run
    async def run(self, change: QueuedChange) -> ChangeStatus:
        return await self._to_the_end(self._steps)

    async def _steps(self) -> None:
        going = await (self._train() if self._trains else self._propose())
        # A second pass happens only if the incumbent moved meanwhile: rebase, and test again.
        while going and await self._build():
            await self._test()
            await self._canary()
            going = await self._adopt()
        await self._probation()

    async def _propose(self) -> bool:
        if baseline := await self._activity(ProposeActivities.plan_baseline, "Plan the practice run"):
            await self._child(EvaluationWorkflow.run, baseline, "Find the practice cases that fail")
        while (going := await self._step(ProposeActivities.propose, "Propose")) and self._status.unfinished:
            pass
        return going

    async def _build(self) -> bool:
        going = await self._step(BuildActivities.build, "Build")
        if going and self._status.tier == "high":
            return await self._step(FixedPointActivities.check_fixed_point, "Check the fixed point")
        return going

    async def _train(self) -> bool:
        while practice := await self._activity(TrainActivities.plan_practice, "Plan the practice run"):
            await self._child(EvaluationWorkflow.run, practice, "Find practice episodes that pass")
        while await self._step(TrainActivities.train, "Train", "training"):
            if not self._status.unfinished:
                return True
        return False

    async def _test(self) -> None:
        if trial := await self._activity(TrialActivities.plan_trial, "Plan the trial"):
            await self._child(TrialWorkflow.run, trial, "Test at the gate")

    async def _canary(self) -> None:
        if shadow := await self._activity(CanaryActivities.plan_shadow, "Plan the shadow run"):
            await self._child(ShadowWorkflow.run, shadow, "Answer recent turns again")
        await self._step(CanaryActivities.begin_canary, "Begin the canary, if it needs one")
        if self._status.state == "canary":
            await self._release_queue()
            self._begin(summary := "Answer a share of live turns")
            await workflow.execute_child_workflow(
                CanaryWorkflow.run,
                self._change,
                id=part_of(self._change.change, "canary"),
                static_summary=summary,
            )

    async def _adopt(self) -> bool:
        """Get any approval, and adopt. Returns True if the change is still open, because its base is stale."""
        while await self._approval() and await self._step(AdoptActivities.adopt, "Adopt"):
            if not self._status.held_back:
                return True
        return False

    async def _approval(self) -> bool:
        await self._step(AdoptActivities.check_approval, "Read the verdict")
        if self._status.state == "awaiting_approval":
            await self._release_queue()
        while self._status.state == "awaiting_approval":
            self._show("Waiting for `pawl approve` or `pawl reject`")
            await self._rest(RECHECK)
            await self._step(AdoptActivities.check_approval, "Look for an approval")
        return self._status.state == "running"

    async def _probation(self) -> None:
        if self._status.state == "adopted":
            with contextlib.suppress(FailureError):  # The sweep has started it already.
                await workflow.start_child_workflow(
                    ProbationWorkflow.run,
                    self._change,
                    id=part_of(self._change.change, "probation"),
                    parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                    static_summary="Watch the adopted change",
                )

    async def _child(self, run: Callable[..., Coroutine[Any, Any, None]], ref: RunRef, summary: str) -> None:
        change, _, name = ref.run.partition("/")
        await self._through_outages(
            summary,
            lambda: workflow.execute_child_workflow(
                run, ref, id=part_of(change, name), static_summary=summary
            ),
        )
