"""Everything that Pawl asks of Temporal from outside a workflow.

Each request is already in the store, so a signal only says "look now". One that is lost is sent again
by `sweep`.
"""

import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator
from datetime import timedelta

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from activities.payloads import ChangeRef, QueuedChange, RunRef, TurnRef
from pawl.base.errors import NotReady
from pawl.settings.temporal import Queue
from pawl.store.changes import queueing
from pawl.store.changes.change import Change
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.initiative.campaigns import AMBIENT
from pawl.store.changes.states import OPEN
from pawl.store.evals.runs import SuiteRun, SuiteRuns
from pawl.store.processes import WorkerInfo
from pawl.store.store import Store
from workers.temporal.binding import Binding
from workers.temporal.naming import NAMED, conversation_id
from workers.temporal.pollers import polling
from workers.temporal.schedules import Schedules
from workflows.options import TERMINATED, cause_of, part_of, queue_name

log = logging.getLogger(__name__)

RPC_TIMEOUT = timedelta(seconds=10)
CONVERSATION, QUEUE, EVALUATION, PROBATION = (
    "ConversationWorkflow",
    "ChangeQueueWorkflow",
    "EvaluationWorkflow",
    "ProbationWorkflow",
)
"""Workflow types by name, because importing the workflows would import all that a worker needs."""
IMPROVEMENT = "ImprovementWorkflow"
WAITING = (IMPROVEMENT, "OwnSourceWorkflow", PROBATION)
ORIGINALS = (
    "Closed after a restore: on this Temporal its workflow belongs to the agent that the backup was made of. "
    "Start it again with `pawl improve`."
)
UNLISTED = (
    "Temporal refuses to list its workers ({status}). So each run keeps its episodes on one worker, only a worker "
    "that answers turns is known to train, and `pawl status` lists none. Allow Pawl the calls ListTaskQueuePartitions "
    "and DescribeTaskQueue."
)
_PASSING = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
)


class _Listing:
    """One of the sweep's listings, which it skips while they find nothing and the store stays the same.

    Temporal's lists lag, so it takes two empty ones. They are still made now and then, for what leaves no trace.
    """

    EVERY = 40

    def __init__(self, look: Callable[[], Awaitable[bool]]) -> None:
        """`look` returns whether anything is open, in Temporal or in the store."""
        self._look, self._idle_sweeps = look, 0
        self._stored: object = None

    async def make_unless_idle(self, stored: object) -> None:
        idle = self._idle_sweeps if stored == self._stored else 0
        self._stored, self._idle_sweeps = stored, 0  # So that one which fails is made again.
        if (idle >= 2 and idle % self.EVERY) or not await self._look():
            self._idle_sweeps = idle + 1


class TemporalControl:
    def __init__(self, client: Client, store: Store) -> None:
        self._client, self._store = client, store
        self._seen_paused: set[str] = set()
        self._released: set[str] = set()
        self._workflows, self._schedules = _Listing(self._sweep_workflows), _Listing(self._sync_schedules)

    @property
    def task_queue(self) -> str:
        """The agent's task queue. It is read each time, as a chat or a client can outlast a change of prefix."""
        return Binding.of(self._store).task_queue(self._store)

    async def workers(self, queue: Queue) -> list[WorkerInfo]:
        """Those that serve a queue. None if Temporal does not say, and the owner is told if it refuses to."""
        try:
            return await polling(self._client, queue_name(self.task_queue, queue))
        except RPCError as error:
            if error.status in _PASSING:
                log.warning("Temporal did not list its workers: %s", error)
            else:
                self._store.notices.tell_once(UNLISTED.format(status=error.status.name))
            return []

    async def deliver_turn(self, conversation: str, turn: str) -> None:
        with _left_to_sweep():
            await self._client.start_workflow(
                CONVERSATION,
                {},
                id=conversation_id(self._store, conversation),
                task_queue=self.task_queue,
                static_summary="A conversation: it answers its messages in order",
                start_signal="deliver",
                start_signal_args=[TurnRef(turn=turn)],
                rpc_timeout=RPC_TIMEOUT,
            )

    async def delete_named_workflows(self) -> None:
        """Delete the workflows whose ids show a conversation's name. The sweep delivers their open turns anew."""
        query = f"TaskQueue = '{self.task_queue}' AND WorkflowId STARTS_WITH '{NAMED}'"
        with contextlib.suppress(RPCError):  # The next start tries again.
            for run in [each async for each in self._client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)]:
                execution = WorkflowExecution(workflow_id=run.id, run_id=run.run_id)
                request = DeleteWorkflowExecutionRequest(
                    namespace=self._client.namespace, workflow_execution=execution
                )
                with contextlib.suppress(RPCError):
                    await self._client.workflow_service.delete_workflow_execution(request, retry=True)

    async def sync_schedules(self) -> None:
        """Make Temporal's schedules match the stored tasks, and start any run that is overdue."""
        with _left_to_sweep():
            await self._sync_schedules()

    async def _sync_schedules(self) -> bool:
        """Returns whether there was any schedule, or any task that needs one."""
        over = await Schedules(self._client, self._store, RPC_TIMEOUT).sync()
        # Or every reminder would leave its conversation's workflow waiting for ever.
        for task in set(over) - {conversation for conversation, _ in self._store.turns.unanswered()}:
            await self.cancel(conversation_id(self._store, task))
        return bool(over) or not all(task.is_over for task in self._store.tasks.all())

    async def enqueue_change(self, change_id: str | None = None) -> None:
        """Queue a change. With none, only make sure that the queue is running."""
        with _left_to_sweep(), contextlib.suppress(WorkflowAlreadyStartedError):
            # Someone is waiting for it in a conversation, and the trial ahead of it could take hours.
            if change_id and self._store.changes.get(change_id).is_owner_install:
                await self._client.start_workflow(
                    IMPROVEMENT,
                    ChangeRef(change=change_id),
                    id=change_id,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    task_queue=self.task_queue,
                    static_summary=f"An installation: `pawl show {change_id}`",
                    rpc_timeout=RPC_TIMEOUT,
                )
                return
            await self._client.start_workflow(
                QUEUE,
                {},
                id=f"queue-{self._store.life_id}",
                task_queue=self.task_queue,
                static_summary="The queue of changes: one runs at a time",
                start_signal="enqueue" if change_id else None,
                start_signal_args=[self._queued(change_id)] if change_id else [],
                rpc_timeout=RPC_TIMEOUT,
            )

    def _queued(self, change_id: str) -> QueuedChange:
        change = self._store.changes.get(change_id)
        own_source, trains = change.own_source is not None, change.surface == "weights"
        return QueuedChange(change=change_id, own_source=own_source, trains=trains)

    async def wake_change(self, change_id: str) -> None:
        for workflow_id in (change_id, part_of(change_id, "canary")):
            await self._wake(workflow_id)
        await self._begin_harm_check(self._store.changes.get(change_id))

    async def _begin_harm_check(self, change: Change) -> None:
        """Start the change's no-harm checks, if due. After an outage or a cap they go on from stored results."""
        if run := change.harm_run:
            with _left_to_sweep(), contextlib.suppress(WorkflowAlreadyStartedError):
                await self._client.start_workflow(
                    "HarmCheckWorkflow",
                    RunRef(run=run),
                    id=part_of(change.id, "harm"),
                    task_queue=self.task_queue,
                    static_summary="Check an unproved change for harm",
                    rpc_timeout=RPC_TIMEOUT,
                )

    async def wait_for_harm_check(self, change_id: str) -> None:
        try:
            await self._client.get_workflow_handle(part_of(change_id, "harm")).result()
        except (WorkflowFailureError, RPCError) as error:
            cause = self._why(error) if isinstance(error, WorkflowFailureError) else error
            raise NotReady(
                f"The no-harm checks stopped. {cause} Pawl tries them again for a day, and adopts the change "
                "if they find nothing."
            ) from error

    def _why(self, error: WorkflowFailureError) -> str:
        return self._store.failures.in_words(cause_of(error.cause))

    async def _wake(self, workflow_id: str) -> None:
        with _left_to_sweep():
            await self._client.get_workflow_handle(workflow_id).signal("wake", rpc_timeout=RPC_TIMEOUT)

    async def cancel(self, workflow_id: str) -> None:
        """Cancel a workflow now. A change that is closed in the store would stop at its next step anyway."""
        with contextlib.suppress(RPCError):
            await self._client.get_workflow_handle(workflow_id).cancel(rpc_timeout=RPC_TIMEOUT)

    async def evaluate(self, run_id: str) -> None:
        """Run a planned evaluation to its end."""
        try:
            await self._client.execute_workflow(
                EVALUATION,
                RunRef(run=run_id),
                id=run_id,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                task_queue=self.task_queue,
                static_summary="pawl eval",
            )
        except WorkflowFailureError as error:
            raise NotReady(f"The evaluation stopped. {self._why(error)}") from error
        except RPCError as error:
            raise NotReady(f"Temporal stopped answering: {error}. Run `pawl up` and try again.") from error

    async def follow_run(self, run: SuiteRun) -> None:
        """Start a suite's run in the background or, if its workflow has closed, store how it ended."""
        runs, handle = SuiteRuns(self._store.db), self._client.get_workflow_handle(run.id)
        with _left_to_sweep():
            with contextlib.suppress(WorkflowAlreadyStartedError):
                await self._client.start_workflow(
                    EVALUATION,
                    RunRef(run=run.id),
                    id=run.id,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    task_queue=self.task_queue,
                    static_summary="Run a suite, for the console",
                    rpc_timeout=RPC_TIMEOUT,
                )
                return
            if (await handle.describe(rpc_timeout=RPC_TIMEOUT)).status == WorkflowExecutionStatus.RUNNING:
                return
            try:
                await handle.result(rpc_timeout=RPC_TIMEOUT)
            except WorkflowFailureError as error:
                runs.end(run, "failed", self._why(error))
            else:
                runs.end(run, "finished")

    async def write_cases(self, request_id: str) -> None:
        with _left_to_sweep(), contextlib.suppress(WorkflowAlreadyStartedError):
            await self._client.start_workflow(
                "CaseWritingWorkflow",
                {"request": request_id},
                id=request_id,
                task_queue=self.task_queue,
                static_summary="Write cases: `pawl suite review`",
                rpc_timeout=RPC_TIMEOUT,
            )

    def campaign_id(self, campaign: str) -> str:
        return f"initiative-{self._store.life_id}" if campaign == AMBIENT else campaign

    async def wake_campaign(self, campaign: str, *, only_start: bool = False) -> None:
        with _left_to_sweep(), contextlib.suppress(WorkflowAlreadyStartedError):
            await self._client.start_workflow(
                "InitiativeWorkflow",
                {"campaign": campaign},
                id=self.campaign_id(campaign),
                task_queue=self.task_queue,
                static_summary="Find weaknesses and fix them: `pawl initiative`",
                start_signal=None if only_start else "wake",
                rpc_timeout=RPC_TIMEOUT,
            )

    async def release_queue(self, change_id: str) -> None:
        """Let the next change start, as this one has to wait."""
        with _left_to_sweep():
            queue = self._client.get_workflow_handle(f"queue-{self._store.life_id}")
            await queue.signal("release", ChangeRef(change=change_id), rpc_timeout=RPC_TIMEOUT)

    async def sweep(self) -> None:
        """Hand Temporal whatever the store holds and no workflow is working on."""
        for conversation, turn in self._store.turns.unanswered():
            await self.deliver_turn(conversation, turn)
        # In a new queue, those that only wait for traffic or the owner must not stand behind a trial.
        for change in sorted(self._store.changes.all(*OPEN), key=lambda change: not change.passed):
            with _left_to_sweep():
                await self._sweep_change(change)
        for change in self._store.changes.all("inconclusive"):
            await self._begin_harm_check(change)
        for request in Complaints(self._store).all():
            if request.state == "writing" and request.by_hand:  # Any other is a workflow's child.
                await self.write_cases(request.id)
        for run in SuiteRuns(self._store.db).running():
            await self.follow_run(run)
        for campaign in self._store.campaigns.open():
            await self.wake_campaign(campaign.id, only_start=True)
        with _left_to_sweep():
            await self._workflows.make_unless_idle(self._store.changes.counts())
        with _left_to_sweep():
            await self._schedules.make_unless_idle({task.id: task.state for task in self._store.tasks.all()})

    async def _sweep_workflows(self) -> bool:
        """Wake the workflows whose change or probation has ended, and start any missing probation workflow.

        Returns whether any is running or should be.
        """
        query = (
            f"TaskQueue = '{self.task_queue}' AND ExecutionStatus = 'Running' AND WorkflowType IN {WAITING}"
        )
        running = {run.id async for run in self._client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)}
        probations = {
            part_of(watch.change, "probation"): watch.change
            for watch in self._store.watches.running("probation")
        }
        wanted = probations.keys() | {change.id for change in self._store.changes.all(*OPEN)}
        for workflow_id in running - wanted:
            await self._wake(workflow_id)
        for change_id in (change for workflow_id, change in probations.items() if workflow_id not in running):
            with contextlib.suppress(WorkflowAlreadyStartedError):
                await self._client.start_workflow(
                    PROBATION,
                    ChangeRef(change=change_id),
                    id=part_of(change_id, "probation"),
                    task_queue=self.task_queue,
                    static_summary="Watch the adopted change",
                    rpc_timeout=RPC_TIMEOUT,
                )
        return bool(running or wanted)

    async def _sweep_change(self, change: Change) -> None:
        try:
            workflow = await self._client.get_workflow_handle(change.id).describe(rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            await self.enqueue_change(change.id)
            return
        if self._store.life_id not in workflow.task_queue:
            self._store.changes.conclude(change.id, "cancelled", ORIGINALS)
        elif workflow.status != WorkflowExecutionStatus.RUNNING:
            self._store.changes.conclude(change.id, "cancelled", TERMINATED)
        elif change.state == "running" and (change.is_past("canary") or self._was_resumed(change)):
            await self.wake_change(change.id)
        elif change.paused and change.id not in self._seen_paused:  # This worker may have a higher spend cap.
            self._seen_paused.add(change.id)
            await self._wake(change.id)
        if change.paused and change.waits_for != "resume" and change.id not in self._released:
            await self.release_queue(change.id)
            self._released.add(change.id)

    def _was_resumed(self, change: Change) -> bool:
        if change.waits_for == "queue":
            return not queueing.is_busy(self._store.changes)
        return change.waits_for == "resume" and not self._store.controls.paused()


@contextlib.contextmanager
def _left_to_sweep() -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        log.info("Temporal did not take a request, which will be sent again: %s", error)
