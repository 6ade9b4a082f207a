"""Activities that plan and run trials at the gate, no-harm checks, and evaluations of one version."""

import functools
from dataclasses import dataclass

from temporalio import activity

from activities.batches import batch
from activities.payloads import ChangeRef, Progress, RunRef
from evals.episodes import evaluations
from evals.trial import check_for_harm, plan_trial, run_trial
from evals.trial.episode_source import TESTING
from pawl.agent.context import Runtime
from pawl.settings.changes import GateSettings
from pawl.store.changes.states import OPEN


@dataclass(frozen=True)
class TrialActivities:
    runtime: Runtime
    gate: GateSettings

    @activity.defn
    async def plan_trial(self, ref: ChangeRef) -> RunRef | None:
        change = self.runtime.store.changes.get(ref.change)
        if change.is_owner_install or change.verdict:
            return None
        change = self.runtime.store.changes.advance(ref.change, step="test", reason=TESTING)
        if change.state not in OPEN:
            return None
        return RunRef(run=await plan_trial(self.runtime, self.gate, change), change=change.id)

    @activity.defn
    async def run_trial_batch(self, ref: RunRef) -> Progress:
        return await batch(self.runtime, ref, functools.partial(run_trial, self.runtime, self.gate, ref.run))

    @activity.defn
    async def run_harm_batch(self, ref: RunRef) -> Progress:
        return await batch(
            self.runtime, ref, functools.partial(check_for_harm, self.runtime, self.gate, ref.run)
        )

    @activity.defn
    async def run_evaluation_batch(self, ref: RunRef) -> Progress:
        work = functools.partial(evaluations.run, self.runtime, ref.run, self.gate.parallel)
        return await batch(self.runtime, ref, work)
