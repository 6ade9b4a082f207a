"""Runs an evaluation: one version on a fixed list of cases."""

import asyncio
import math
import time

from pydantic import BaseModel

from evals.episodes import plans, results
from evals.episodes.crew import Crew, Job
from evals.episodes.episode import run_episode, together
from pawl.agent.context import Runtime
from pawl.base.errors import ModelUnavailable


class Evaluation(BaseModel, frozen=True):
    version: str
    cases: list[str]


class Unfinished(Exception):
    """A batch's time is up. The message says how far it came; the next batch goes on from there."""


async def run(runtime: Runtime, run_id: str, parallel: int, deadline: float = math.inf) -> None:
    """Run the episodes that are still missing. Raises `Unfinished` once `time.monotonic()` passes `deadline`."""
    plan = plans.load(runtime.store, run_id, Evaluation)
    done = results.finished(runtime.store, run_id)
    missing = [case for case in reversed(plan.cases) if (case, plan.version) not in done]

    async def lane() -> None:
        while missing:
            await run_episode(runtime, run_id, missing.pop(), plan.version)
            if time.monotonic() > deadline:
                return

    with (crew := Crew(runtime, run_id, parallel)).offering(Unfinished, ModelUnavailable):
        if crew.reach():
            jobs = [Job(run=run_id, case=case, versions=(plan.version,)) for case in reversed(missing)]
            left = await crew.finish(jobs, deadline=deadline)
        else:
            await together(lane() for _ in range(parallel))
            left = len(missing)
        if left:
            raise Unfinished(f"{len(plan.cases) - left} of {len(plan.cases)} cases run")
    await asyncio.to_thread(runtime.store.workspaces.discard, run_id)
