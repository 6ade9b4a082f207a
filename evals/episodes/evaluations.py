"""Runs an evaluation: one version on a fixed list of cases."""

import asyncio
import itertools
import math
import time
from collections.abc import Iterator

from pydantic import BaseModel

from evals.episodes import plans, results
from evals.episodes.episode import run_episode, together
from evals.episodes.jobs import Job, JobsWanted, Pool, Unfinished
from evals.episodes.other_models import NamedModel
from pawl.agent.context import Runtime

MOST_CASES_IN_A_JOB = 4


class Evaluation(BaseModel, frozen=True):
    version: str
    cases: list[str]
    model: NamedModel | None = None
    """The model that the version is routed to, if the run is to measure that."""


async def run(
    runtime: Runtime, run_id: str, parallel: int, deadline: float = math.inf, pool: Pool | None = None
) -> None:
    """Run the missing episodes. Raises `Unfinished` once `time.monotonic()` passes `deadline`, or to use `pool`."""
    plan = plans.load(runtime.store, run_id, Evaluation)
    if plan.model:
        plan.model.check_served_by(runtime)
    done = results.finished(runtime.store, run_id)
    missing = [case for case in reversed(plan.cases) if (case, plan.version) not in done]

    async def lane() -> None:
        while missing:
            await run_episode(runtime, run_id, missing.pop(), plan.version)
            if time.monotonic() > deadline:
                return

    if not pool:
        await together(lane() for _ in range(parallel))
    if missing:
        progress = f"{len(plan.cases) - len(missing)} of {len(plan.cases)} cases run"
        if not pool:
            raise Unfinished(progress)
        lacking = set(missing)
        left = (
            Job(run=run_id, case=first, versions=(plan.version,), further=tuple(rest))
            for first, *others in _shares(plan.cases, pool.lanes)
            if (rest := [case for case in others if case in lacking]) or first in lacking
        )
        jobs = list(itertools.islice(left, pool.window))
        # Any order will do, so only the last ones are waited for.
        needed, ahead = ([], jobs) if next(left, None) else (jobs, [])
        raise JobsWanted(progress, pool, needed, ahead)
    await asyncio.to_thread(runtime.store.workspaces.discard, run_id)


def _shares(cases: list[str], lanes: int) -> Iterator[list[str]]:
    """The cases of each job. Jobs shrink towards the end, so that the lanes finish together.

    They are the same in every batch, whatever is done, so a case is handed out twice only if `lanes` changes.
    """
    start = 0
    while start < len(cases):
        size = max(1, min((len(cases) - start) // lanes, MOST_CASES_IN_A_JOB))
        yield cases[start : (start := start + size)]
