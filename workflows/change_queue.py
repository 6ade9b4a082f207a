"""The always-on queue. Changes run one at a time, so that each is tested against the version it will replace."""

from pydantic import BaseModel
from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

with workflow.unsafe.imports_passed_through():
    from activities.payloads import ChangeRef, QueuedChange

from workflows.improvement import ImprovementWorkflow
from workflows.own_source import OwnSourceWorkflow


class QueueState(BaseModel):
    waiting: list[QueuedChange] = []
    """The first is the one that is running."""


@workflow.defn
class ChangeQueueWorkflow:
    @workflow.init
    def __init__(self, state: QueueState) -> None:
        self._waiting = state.waiting
        self._released: set[str] = set()

    @workflow.run
    async def run(self, state: QueueState) -> None:
        while not workflow.info().is_continue_as_new_suggested():
            self._show()
            await workflow.wait_condition(lambda: bool(self._waiting))
            await self._run_change(self._waiting[0])
            del self._waiting[0]
        workflow.continue_as_new(QueueState(waiting=self._waiting))

    @workflow.signal
    def enqueue(self, change: QueuedChange) -> None:
        if change not in self._waiting:
            self._waiting.append(change)
            self._show()

    @workflow.signal
    def release(self, change: ChangeRef) -> None:
        """The change now waits for a person or for traffic, so the next may start."""
        self._released.add(change.change)

    async def _run_change(self, change: QueuedChange) -> None:
        subject = "Pawl's own source" if change.own_source else "the harness"
        try:
            child = await workflow.start_child_workflow(
                OwnSourceWorkflow.run if change.own_source else ImprovementWorkflow.run,
                change,
                id=change.change,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                # A change that waits for approval has to outlive this run's continue-as-new.
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                static_summary=f"A change to {subject}: `pawl show {change.change}`",
            )
        except WorkflowAlreadyStartedError:
            return
        # How it ended is the change's own business; this only marks the error as seen.
        child.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        await workflow.wait_condition(lambda: child.done() or change.change in self._released)

    def _show(self) -> None:
        running = (
            f"Running `{self._waiting[0].change}`; {len(self._waiting) - 1} waiting."
            if self._waiting
            else None
        )
        workflow.set_current_details(running or "No change is running.")
