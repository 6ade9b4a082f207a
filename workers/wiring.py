"""Builds a worker and all of its dependencies from the settings."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Callable
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.worker import Interceptor, PollerBehaviorSimpleMaximum, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from activities.adopt import AdoptActivities
from activities.build import BuildActivities
from activities.canary import CanaryActivities
from activities.cases import CaseActivities
from activities.episodes import EpisodeActivities
from activities.fixed_point import FixedPointActivities
from activities.initiative import InitiativeActivities
from activities.interceptor import HEARTBEAT, ActivityInterceptor
from activities.own_source import OwnSourceActivities
from activities.propose import ProposeActivities
from activities.schedules import ScheduleActivities
from activities.train import TrainActivities
from activities.trial import TrialActivities
from activities.turn import TurnActivities
from evals import weaknesses
from pawl.admin.clones import cloning
from pawl.agent.context import Runtime
from pawl.agent.pins import Pins
from pawl.improve.hearing import Hearing
from pawl.improve.quote import quote
from pawl.local.training import why_unavailable
from pawl.settings.loading import Settings
from pawl.settings.temporal import Queue
from pawl.store.processes import WorkerInfo
from pawl.store.store import Store
from sandbox.protocol import Sandbox
from workers.drain import HoldNewTurns
from workers.episode_throttle import throttled
from workers.guardian.status import GuardianStatus
from workers.models import make_models
from workers.temporal.control import TemporalControl
from workers.temporal.pollers import identity
from workflows.canary import CanaryWorkflow, ProbationWorkflow
from workflows.case_writing import CaseWritingWorkflow
from workflows.change_queue import ChangeQueueWorkflow
from workflows.conversation import ConversationWorkflow
from workflows.improvement import ImprovementWorkflow
from workflows.initiative import InitiativeWorkflow
from workflows.options import queue_name
from workflows.own_source import OwnSourceWorkflow
from workflows.runs import EvaluationWorkflow, HarmCheckWorkflow, ShadowWorkflow, TrialWorkflow
from workflows.scheduled_task import ScheduledTaskWorkflow

WORKFLOWS = [
    ConversationWorkflow,
    ChangeQueueWorkflow,
    ImprovementWorkflow,
    OwnSourceWorkflow,
    TrialWorkflow,
    HarmCheckWorkflow,
    EvaluationWorkflow,
    ShadowWorkflow,
    CanaryWorkflow,
    ProbationWorkflow,
    ScheduledTaskWorkflow,
    CaseWritingWorkflow,
    InitiativeWorkflow,
]
DRAIN = timedelta(seconds=10)
# Temporal's sandbox would import this module anew for each conversation. The replay tests still run it there.
RUNNER = SandboxedWorkflowRunner(
    restrictions=SandboxRestrictions.default.with_passthrough_modules(ConversationWorkflow.__module__)
)
CACHED_WORKFLOWS = 100
"""Workflows kept in memory. The rest are replayed from their histories when they next have work."""
SLOTS: dict[Queue, int] = {"turns": 32, "evaluation": 4, "training": 2}
"""Activities at once. One that evaluates drives a whole run, `gate.parallel` episodes at a time. Trainings take
turns: the spare slot keeps the worker polling, without which Temporal would stop listing it."""


def make_runtime(settings: Settings, store: Store, sandbox: Sandbox) -> Runtime:
    settings.hide_keys(store.vault.also_hide)
    main, *further = make_models(settings, store)
    recording = settings.provider.replay or settings.provider.reuse or settings.provider.pins
    return Runtime(
        store,
        sandbox,
        main,
        settings.limits,
        GuardianStatus(store),
        settings.policy.withheld_tools,
        scheduler=settings.scheduler,
        weaknesses=lambda: weaknesses.weaknesses(store, settings.gate),
        quote=lambda: quote(store, settings).for_the_agent(),
        ask_before=settings.policy.ask_before,
        further_models=further,
        fallbacks=settings.fallbacks,
        service_hosts=(*settings.temporal.hosts, *settings.database.hosts),
        clone=lambda name, version: cloning.for_agent(store, settings, name, version),
        pins=Pins.read(recording) if recording else None,
        locale=settings.gate.owners_locale,
    )


def open_tracer(settings: Settings, store: Store) -> contextlib.AbstractContextManager[Interceptor | None]:
    """The interceptor that traces activities during the block, or None unless the owner has named a collector."""
    if settings.telemetry.endpoint is None:
        return contextlib.nullcontext()
    from workers.telemetry import exporting  # Slow to import.

    return exporting(settings.telemetry, store)


def describe_worker(settings: Settings) -> WorkerInfo:
    trains = "training" in settings.worker.queues and why_unavailable(settings.base) is None
    return WorkerInfo.own(lanes=settings.gate.parallel, trains=trains)


@contextlib.asynccontextmanager
async def make_worker(
    client: Client,
    control: TemporalControl,
    settings: Settings,
    runtime: Runtime,
    *,
    searchable: bool = False,
    tracer: Interceptor | None = None,
) -> AsyncIterator[None]:
    """Run a Temporal worker for each queue during the block. Each has activity slots of its own."""
    queues = settings.worker.queues
    hearing = Hearing(runtime, settings.hearing, settings.reading_seconds, settings.reader_is_embedded)
    episodes = throttled(runtime) if "turns" in queues else runtime
    activities = _activities(control, settings, runtime, episodes, hearing, searchable)
    heartbeats_and_errors = ActivityInterceptor(runtime.store)
    new_worker = functools.partial(
        Worker,
        client,
        identity=identity(describe_worker(settings)),
        graceful_shutdown_timeout=DRAIN,
        max_heartbeat_throttle_interval=HEARTBEAT,
    )
    workers = [
        new_worker(
            task_queue=queue_name(control.task_queue, queue),
            workflows=WORKFLOWS if queue == "turns" else [],
            workflow_runner=RUNNER,
            max_cached_workflows=CACHED_WORKFLOWS,
            activities=activities[queue],
            interceptors=[
                *([tracer] if tracer else []),
                heartbeats_and_errors,
                HoldNewTurns(runtime),
            ],
            # How long a workflow's next task waits for the worker that last had it, which may be dead.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            max_concurrent_activities=SLOTS[queue],
            activity_task_poller_behavior=PollerBehaviorSimpleMaximum(5 if queue == "turns" else 1),
        )
        for queue in queues
    ]
    if "evaluation" in queues:
        workers.append(
            new_worker(
                task_queue=queue_name(control.task_queue, "episodes"),
                workflows=[],
                activities=[EpisodeActivities(episodes).run_episodes],
                interceptors=[heartbeats_and_errors],
                max_concurrent_activities=settings.gate.parallel,
            )
        )
    async with contextlib.AsyncExitStack() as stack:
        if "turns" in queues:
            await stack.enter_async_context(hearing.running())
        for worker in workers:
            await stack.enter_async_context(worker)
        yield
        await asyncio.gather(*(worker.shutdown() for worker in workers))  # One drain, not one after another.


def _activities(
    control: TemporalControl,
    settings: Settings,
    runtime: Runtime,
    episodes: Runtime,
    hearing: Hearing,
    searchable: bool,
) -> dict[Queue, list[Callable[..., Any]]]:
    turn = TurnActivities(runtime, control, hearing)
    train = TrainActivities(runtime, settings.gate, settings.weights, control)
    propose = ProposeActivities(episodes, settings.policy, settings.gate, settings.proposer)
    build = BuildActivities(runtime, settings.policy)
    own_source = OwnSourceActivities(runtime, settings.policy)
    trial = TrialActivities(episodes, settings.gate, control)
    fixed_point = FixedPointActivities(episodes, settings.policy, settings.proposer.strategy)
    canary = CanaryActivities(runtime, settings.policy, settings.canary, settings.gate.parallel)
    adopt = AdoptActivities(runtime.store, settings.policy, searchable)
    cases = CaseActivities(runtime)
    initiative = InitiativeActivities(episodes, settings.gate, control)
    turns: list[Callable[..., Any]] = [
        turn.run_round,
        turn.fail_turn,
        ScheduleActivities(runtime, control).fire_task,
        propose.plan_baseline,
        propose.propose,
        train.plan_practice,
        cases.write_cases,
        cases.fail_cases,
        build.build,
        own_source.propose_source,
        own_source.commit_source,
        own_source.verify_source,
        trial.plan_trial,
        fixed_point.check_fixed_point,
        canary.plan_shadow,
        canary.run_shadow_batch,
        canary.begin_canary,
        canary.hold_canary,
        canary.review_probation,
        adopt.look,
        adopt.hold_at_cap,
        adopt.hold_for_outage,
        adopt.check_approval,
        adopt.adopt,
        adopt.record,
        initiative.plan_step,
        initiative.follow_change,
        initiative.note_setback,
    ]
    evaluation: list[Callable[..., Any]] = [
        trial.run_trial_batch,
        trial.run_harm_batch,
        trial.run_evaluation_batch,
        initiative.measure_practice,
    ]
    training: list[Callable[..., Any]] = [train.train]
    return {"turns": turns, "evaluation": evaluation, "training": training}
