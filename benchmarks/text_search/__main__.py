"""Which search finds the better prompt note from as many episodes: `python -m benchmarks.text_search`.

It needs `gepa`, from the dependency group `benchmarks`, and a model, chosen as for `pawl up`. Both searches start from
the seed and from its results on the same practice cases. The proposer goes first, and `gepa` then gets as many
episodes as it used. Their notes are scored on cases that neither saw. It prints one line of JSON for each run.
"""

import argparse
import asyncio
import itertools
import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from activities.payloads import ChangeRef
from activities.propose import ProposeActivities
from benchmarks import embedded
from benchmarks.text_search import with_gepa
from benchmarks.text_search.tasks import TASKS, draw
from evals.cases import suites
from evals.episodes import evaluations
from evals.episodes.episode import run_episode
from evals.episodes.results import count
from pawl.agent.tools import builtin
from pawl.base.errors import PawlError
from pawl.base.home import Home
from pawl.base.trees import Tree, changed_paths
from pawl.improve.propose.practice import Practice
from pawl.settings.loading import Settings, load_settings
from pawl.store.record.events import ModelCalled
from pawl.store.store import Store
from workers.wiring import make_runtime

# No tools: the tasks need none, and a model on a CPU would read their list again for every note.
SETTINGS = {"policy": {"withheld_tools": sorted(builtin.NAMES)}, "gate": {"starter": False}}


class Comparison:
    def __init__(
        self, home: Home, settings: Settings, task: str, seed: int, practice_cases: int, test_cases: int
    ) -> None:
        self.settings, self.seed = settings, seed
        self.store = store = Store.create(home, split_key=f"text search {seed}")
        self.runtime = make_runtime(self.settings, store, self.settings.sandbox.open())
        suites.add(
            store, task, draw(task, seed, practice_cases, lambda case: not case.is_sealed(store.split_key))
        )
        unseen = draw(task, seed, test_cases, lambda case: case.is_sealed(store.split_key))
        self.test = [member.case for member in suites.enrol(store, "test", unseen)]

    async def run(self) -> dict[str, Any]:
        settings, store = self.settings, self.store
        steps = ProposeActivities(self.runtime, settings.policy, settings.gate, settings.proposer)
        ours, theirs = (self._new_change() for _ in range(2))
        if baseline := await steps.plan_baseline(ref := ChangeRef(change=ours.change.id)):
            await evaluations.run(self.runtime, baseline.run, settings.gate.parallel)

        began = time.monotonic()
        while (await steps.propose(ref)).unfinished:
            pass
        change = store.changes.get(ref.change)
        files = store.changes.proposal(change)[1].files if change.proposal else ours.origin
        proposer = await self._report(ours, files, began)

        theirs.plan(ours.baseline)
        began = time.monotonic()
        found = await with_gepa.search(theirs, proposer["episodes"], self.seed)
        gepa = await self._report(theirs, found, began)
        only = [len(set(a["right"]) - set(b["right"])) for a, b in ((proposer, gepa), (gepa, proposer))]
        return {
            "model": self.runtime.model.label,
            "practice_cases": len(ours.baseline),
            "seed_passed_of_those": sum(episode.score == 1 for episode in ours.baseline),
            "test_cases": len(self.test),
            "proposer": {"passed": len(proposer.pop("right")), "passed_alone": only[0], **proposer},
            "gepa": {"passed": len(gepa.pop("right")), "passed_alone": only[1], **gepa},
        }

    def _new_change(self) -> Practice:
        change = self.store.changes.request("owner", "Stop getting this kind of request wrong.")
        change = self.store.changes.advance(change.id, surface="note", base=self.store.incumbent())
        return Practice(self.runtime, self.settings.policy, change, self.settings.gate.parallel)

    async def _report(self, practice: Practice, files: Tree, began: float) -> dict[str, Any]:
        calls = [
            event.payload
            for event in self.store.record.scan(["practice"])
            if event.stream.startswith(practice.change.id) and event.stream.endswith("/proposal")
            if isinstance(event.payload, ModelCalled)
        ]
        report = {
            "episodes": count(self.store, practice.run_id),
            "writing_calls": len(calls),
            "writing_tokens": sum(call.response.usage.tokens for call in calls),
            "seconds": round(time.monotonic() - began),
            "note": "".join(files.get(path, "") for path in changed_paths(practice.origin, files)),
        }
        right = await self._right(practice.change.id, files)
        print(f"{report} passed {len(right)} of {len(self.test)}", file=sys.stderr)
        return {**report, "right": right}

    async def _right(self, name: str, files: Tree) -> list[str]:
        version = self.store.versions.commit(files, self.store.incumbent(), "Score a note")
        episodes = [await run_episode(self.runtime, f"test-{name}", case, version) for case in self.test]
        return [episode.case for episode in episodes if episode.score == 1]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.text_search", description=__doc__)
    parser.add_argument("--task", action="append", choices=list(TASKS), help="Default: all.")
    parser.add_argument("--repeats", type=int, default=5, help="Runs of each task, each with other cases.")
    parser.add_argument("--practice-cases", type=int, default=12)
    parser.add_argument("--test-cases", type=int, default=40)
    options = parser.parse_args()
    if min(options.repeats, options.practice_cases, options.test_cases) < 1:
        parser.error("--repeats, --practice-cases and --test-cases are 1 or more")
    for seed, task in itertools.product(range(options.repeats), options.task or TASKS):
        with (
            tempfile.TemporaryDirectory() as folder,
            embedded.with_its_model(load_settings(home := Home(Path(folder)), SETTINGS)) as settings,
        ):
            comparison = Comparison(home, settings, task, seed, options.practice_cases, options.test_cases)
            print(json.dumps({"task": task, "repeat": seed, **asyncio.run(comparison.run())}), flush=True)


if __name__ == "__main__":
    try:
        main()
    except PawlError as error:
        sys.exit(str(error))
