"""The no-harm checks of an inconclusive change, which run when its owner approves it."""

import contextlib
import math

from evals.evaluations import Unfinished
from evals.settings import GateSettings
from evals.trial.bench import Bench, Closed
from evals.trial.plan import plan_trial
from evals.trial.vetoes import each_veto
from runtime.context import Runtime
from substrate import adoption
from substrate.errors import ModelUnavailable


async def check_for_harm(
    runtime: Runtime, settings: GateSettings, run: str, deadline: float = math.inf
) -> None:
    """Run every veto, and adopt the change if none objects. Raises `Unfinished` as `run_trial` does."""
    store = runtime.store
    change = store.changes.get(run.partition("/")[0])
    if change.harm_run != run:
        return
    if store.record.find(run, "plan") is None:
        await plan_trial(runtime, settings, change, harm_run=run)
    bench = Bench(runtime, run, settings.parallel, deadline)
    with contextlib.suppress(Closed), bench.crew.offering(Unfinished, ModelUnavailable):
        await bench.pairs(bench.paid_for())
        # The owner has read why it is inconclusive, and has approved it all the same.
        found = [each.reason async for each in each_veto(bench, settings) if each.reason != change.reason]
        evidence = bench.evidence
        if trial := change.evidence:
            checks = {
                name: getattr(evidence, name) for name in ("families", "other_suites", "anchor", "cost_ratio")
            }
            notes = list(dict.fromkeys([*trial.notes, *evidence.notes]))
            evidence = trial.model_copy(update={**checks, "notes": notes})
        adoption.end_harm_check(store, run, found, evidence)
