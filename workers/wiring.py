"""From settings to a worker with all its dependencies."""

import contextlib
from collections.abc import Iterator
from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import Worker

from activities.adopt import AdoptActivities
from activities.build import BuildActivities
from activities.canary import CanaryActivities
from activities.cases import CaseActivities
from activities.fixed_point import FixedPointActivities
from activities.initiative import InitiativeActivities
from activities.interceptor import HEARTBEAT, ActivityInterceptor
from activities.own_source import OwnSourceActivities
from activities.propose import ProposeActivities
from activities.schedules import ScheduleActivities
from activities.traces import Traces
from activities.train import TrainActivities
from activities.trial import TrialActivities
from activities.turn import TurnActivities
from evals import notice
from runtime.context import Runtime
from runtime.tracing import Tracer
from sandbox.protocol import Sandbox
from substrate.store import Store
from workers.control import TemporalControl
from workers.drain import HoldNewTurns
from workers.models import make_models
from workers.oversight import Oversight
from workers.settings import Settings
from workflows.canary import CanaryWorkflow, ProbationWorkflow
from workflows.case_writing import CaseWritingWorkflow
from workflows.change_queue import ChangeQueueWorkflow
from workflows.conversation import ConversationWorkflow
from workflows.improvement import ImprovementWorkflow
from workflows.initiative import InitiativeWorkflow
from workflows.own_source import OwnSourceWorkflow
from workflows.runs import EvaluationWorkflow, ShadowWorkflow, TrialWorkflow
from workflows.scheduled_task import ScheduledTaskWorkflow

WORKFLOWS = [
    ConversationWorkflow,
    ChangeQueueWorkflow,
    ImprovementWorkflow,
    OwnSourceWorkflow,
    TrialWorkflow,
    EvaluationWorkflow,
    ShadowWorkflow,
    CanaryWorkflow,
    ProbationWorkflow,
    ScheduledTaskWorkflow,
    CaseWritingWorkflow,
    InitiativeWorkflow,
]
DRAIN = timedelta(seconds=10)


def make_runtime(settings: Settings, store: Store, sandbox: Sandbox) -> Runtime:
    store.vault.also_hide(settings.provider.api_key, "provider.api_key")
    main, *further = make_models(settings, store)
    return Runtime(
        store,
        sandbox,
        main,
        settings.limits,
        Oversight(store),
        settings.policy.withheld_tools,
        scheduler=settings.scheduler,
        weaknesses=lambda: notice.weaknesses(store, settings.gate),
        ask_before=settings.policy.ask_before,
        further_models=further,
        fallbacks=settings.fallbacks,
        service_hosts=settings.temporal.hosts,
    )


@contextlib.contextmanager
def open_tracer(settings: Settings, store: Store) -> Iterator[Tracer | None]:
    """None unless the owner has named a collector."""
    if settings.telemetry.endpoint is None:
        yield None
        return
    from workers.otlp import Export  # Slow to import.

    with contextlib.closing(Export(settings.telemetry, store)) as export:
        yield export.tracer


def make_worker(
    client: Client,
    control: TemporalControl,
    settings: Settings,
    runtime: Runtime,
    *,
    searchable: bool = False,
    tracer: Tracer | None = None,
) -> Worker:
    turn = TurnActivities(runtime, control)
    train = TrainActivities(runtime, settings.gate, settings.weights)
    propose = ProposeActivities(runtime, settings.policy, settings.gate, settings.proposer)
    build = BuildActivities(runtime, settings.policy)
    own_source = OwnSourceActivities(runtime, settings.policy)
    trial = TrialActivities(runtime, settings.gate)
    fixed_point = FixedPointActivities(runtime, settings.policy, settings.proposer.strategy)
    canary = CanaryActivities(runtime, settings.policy, settings.canary, settings.gate.parallel)
    adopt = AdoptActivities(runtime.store, settings.policy, searchable)
    cases = CaseActivities(runtime)
    initiative = InitiativeActivities(runtime, settings.gate, control)
    return Worker(
        client,
        task_queue=control.task_queue,
        workflows=WORKFLOWS,
        activities=[
            turn.run_round,
            turn.fail_turn,
            ScheduleActivities(runtime, control).fire_task,
            propose.plan_baseline,
            propose.propose,
            train.plan_practice,
            train.train,
            cases.write_cases,
            cases.fail_cases,
            build.build,
            own_source.propose_source,
            own_source.commit_source,
            own_source.verify_source,
            trial.plan_trial,
            trial.run_trial_batch,
            trial.run_evaluation_batch,
            fixed_point.check_fixed_point,
            canary.plan_shadow,
            canary.run_shadow_batch,
            canary.begin_canary,
            canary.hold_canary,
            canary.review_probation,
            adopt.look,
            adopt.hold_at_cap,
            adopt.check_approval,
            adopt.adopt,
            adopt.record,
            initiative.plan_step,
            initiative.measure_practice,
            initiative.follow_change,
            initiative.note_setback,
        ],
        interceptors=[
            *([Traces(runtime.store, tracer)] if tracer else []),
            ActivityInterceptor(runtime.store.vault.scrub),
            HoldNewTurns(runtime),
        ],
        graceful_shutdown_timeout=DRAIN,
        max_heartbeat_throttle_interval=HEARTBEAT,
        # How long a workflow's next task waits for the worker that last had it, which may be dead.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        max_concurrent_activities=32,
    )
