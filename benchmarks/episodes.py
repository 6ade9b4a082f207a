"""What an episode costs beyond its model: `python -m benchmarks.episodes`.

A one-round episode on the seed harness, with a model that answers at once, against two sandboxes that start
Python and exit: Pawl's own, and bubblewrap with no limits and no supervisor. The three take turns, so that all
meet the same load.
"""

import asyncio
import dataclasses
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable, Sequence
from pathlib import Path

from evals.cases import suites
from evals.cases.case import Case
from evals.episodes import evaluations, plans
from evals.episodes.episode import run_episode
from pawl.agent.sandboxed import PYTHON
from pawl.base.home import Home
from pawl.base.messages import ModelRequest, ModelResponse, Text
from pawl.settings.loading import Settings
from pawl.settings.spend import FREE
from pawl.store.store import Store
from sandbox.bubblewrap.backend import find_bwrap
from sandbox.bubblewrap.rootfs import root_options
from sandbox.protocol import Command, run
from workers.wiring import make_runtime

EPISODES = 100
LATENCY_SECONDS = 1.0
SLOW_EPISODES = 16
NOTHING = (*PYTHON, "-c", "")


@dataclasses.dataclass
class StandIn:
    seconds: float = 0

    async def complete(
        self, request: ModelRequest, max_tokens: int, on_text: object = None, bill: object = None
    ) -> ModelResponse:
        await asyncio.sleep(self.seconds)
        return ModelResponse(content=[Text(text="It is 42.")], stop="done")


async def timed(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


async def call(argv: Sequence[str]) -> None:
    """It blocks, as a thread's hand-over would be counted against the baseline."""
    subprocess.run(argv, check=True, env={})


async def measure(home: Home) -> None:
    settings, store, model = Settings(), Store.create(home), StandIn()
    runtime = make_runtime(settings, store, settings.sandbox.open())
    runtime = dataclasses.replace(
        runtime, model=dataclasses.replace(runtime.model, provider=model, price=FREE)
    )
    drawn = [Case(input=f"Question {number}?", target="42") for number in range(EPISODES)]
    cases, version = [member.case for member in suites.enrol(store, "benchmark", drawn)], store.incumbent()

    bwrap = find_bwrap() if runtime.sandbox.environment.startswith("bubblewrap") else None
    bare = bwrap and (bwrap, "--unshare-all", *root_options(), "--proc", "/proc", "--dev", "/dev", *NOTHING)
    starts, whole = defaultdict[str, list[float]](list), []
    for case in cases:
        if bare:
            starts["bare bubblewrap"].append(await timed(call(bare)))
        starts["Pawl's empty sandbox"].append(await timed(run(runtime.sandbox, Command(NOTHING))))
        whole.append(await timed(run_episode(runtime, "instant", case, version)))
    episode = statistics.median(whole)
    print(f"{runtime.sandbox.environment}, medians of {EPISODES}: an episode takes {episode * 1000:.1f} ms")
    for name, times in starts.items():
        start = statistics.median(times)
        print(f"{episode / start:.2f} times the {start * 1000:.1f} ms of {name}")

    model.seconds, seconds = LATENCY_SECONDS, {}
    for parallel in (1, 4):
        plans.save(
            store, f"slow-{parallel}", evaluations.Evaluation(version=version, cases=cases[:SLOW_EPISODES])
        )
        seconds[parallel] = await timed(evaluations.run(runtime, f"slow-{parallel}", parallel))
    print(
        f"with {LATENCY_SECONDS:g} s of model latency, four at once go {seconds[1] / seconds[4]:.2f} times as fast"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Home(Path(folder))))
