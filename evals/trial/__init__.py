"""Runs a change's trial so that it survives restarts: the claim is tested, and then the vetoes run.

A trial is a function of its plan and its episodes' results. Each batch therefore starts from the top, finds
the earlier results in the database, and goes on from the first one that is missing.
"""

import contextlib
import math

from evals.episodes.jobs import Pool
from evals.episodes.plans import rules_of, with_packages_of
from evals.episodes.results import conditions
from evals.trial import ungraded
from evals.trial.better import prove_better
from evals.trial.episode_source import Closed, EpisodeSource, Finding
from evals.trial.margins import prove_within_margin
from evals.trial.plan import plan_trial
from evals.trial.same_results import prove_same_results
from evals.trial.vetoes import each_veto
from pawl.agent.context import Runtime
from pawl.settings.changes import GateSettings
from pawl.store.changes import adoption

__all__ = ["check_for_harm", "plan_trial", "run_trial"]

CHANGED = (
    "The models, limits, tools or sandbox changed during the trial, so its results cannot be compared. "
    "Ask for the change again."
)
UNGRADED = "The grader could not read most of the replies on which it lost, so nothing is shown either way."


async def run_trial(
    runtime: Runtime, settings: GateSettings, run: str, deadline: float = math.inf, pool: Pool | None = None
) -> None:
    """Store the verdict. Raises `Unfinished` once `time.monotonic()` passes `deadline`, or to use `pool`."""
    runtime = with_packages_of(runtime, run)
    source = EpisodeSource(runtime, run, settings.parallel, deadline, pool)
    with contextlib.suppress(Closed):
        source.check_open()
        if source.plan.conditions not in (None, conditions(runtime, rules_of(runtime.store, run))):
            source.decide(Finding("inconclusive", CHANGED))
            return
        prove = prove_better if source.plan.claim == "better" else prove_within_margin
        finding = await (prove_same_results if source.plan.same_results else prove)(source)
        if finding.verdict == "better":
            finding = await anext(each_veto(source, settings), finding)
        elif finding.verdict == "worse" and ungraded.explains_the_losses(source.compared.values()):
            finding = Finding("inconclusive", UNGRADED)
        source.decide(finding)


async def check_for_harm(
    runtime: Runtime, settings: GateSettings, run: str, deadline: float = math.inf, pool: Pool | None = None
) -> None:
    """Run every veto on an inconclusive change that its owner has approved, and adopt it if none objects.

    Raises `Unfinished` as `run_trial` does.
    """
    store = runtime.store
    change = store.changes.get(run.partition("/")[0])
    if change.harm_run != run:
        return
    if store.record.find(run, "plan") is None:
        await plan_trial(runtime, settings, change, harm_run=run)
    source = EpisodeSource(runtime, run, settings.parallel, deadline, pool)
    with contextlib.suppress(Closed):
        await source.pairs(source.paid_for())
        # The owner has read why it is inconclusive, and has approved it all the same.
        found = [each.reason async for each in each_veto(source, settings) if each.reason != change.reason]
        evidence = source.evidence
        if trial := change.evidence:
            checks = {
                name: getattr(evidence, name) for name in ("families", "other_suites", "anchor", "cost_ratio")
            }
            notes = list(dict.fromkeys([*trial.notes, *evidence.notes]))
            evidence = trial.model_copy(update={**checks, "notes": notes})
        adoption.end_harm_check(store, run, found, evidence)
