"""Adding and removing suites, having cases written and reviewing them, and running a version on cases."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evals.cases import suites
from evals.cases.catalogue import Selection
from evals.cases.generators import read_generator
from evals.episodes import plans, results
from evals.episodes.evaluations import Evaluation
from evals.episodes.other_models import NamedModel, routed_to
from evals.episodes.results import Episode
from evals.trial.forecast import Calibration, against_itself
from evals.writer import review
from pawl.base.errors import BadInput, NotFound
from pawl.base.wording import counted
from pawl.service import uploads
from pawl.service.connection import Operations, refused_as
from pawl.settings.models import MAIN
from pawl.store.changes.complaints import CaseRequest, Complaints
from pawl.store.conversations.attachments import File
from pawl.store.evals.runs import SuiteRun, SuiteRuns
from pawl.store.record.chain import new_id

Progress = Callable[[str, int], Callable[[int], None]]
"""Given a run's label and its number of cases, returns what to call with the number that is done."""


@dataclass(frozen=True)
class Added:
    added: int = 0
    merged: int = 0
    skipped: Sequence[str] = ()
    notes: Sequence[str] = ()
    generator: str | None = None

    @property
    def summary(self) -> str:
        merged = f", and merged {self.merged} duplicates" if self.merged else ""
        cases = f"{counted(self.added, 'case')}{merged}"
        return f"Added {f'the generator {self.generator}' if self.generator else cases}."

    @property
    def remarks(self) -> list[str]:
        return [*(f"Left out: {each}" for each in self.skipped), *self.notes]


class SuiteOperations(Operations):
    def name(self, suite: str) -> str:
        with refused_as(NotFound):
            return self._agent.catalogue.resolve([suite])[0]

    def add(
        self,
        name: str,
        file: Path,
        *,
        skip_unsupported: bool = False,
        input_column: str | None = None,
        target_column: str | None = None,
        encoding: str | None = None,
    ) -> Added:
        """Add a file's cases, or the generator in a .py file. It blocks, so an event loop must not call it."""
        from evals.formats import read_suite  # Slow to import.

        catalogue = self._agent.catalogue
        if file.suffix == ".py":
            suites.add_generator(
                self._store, name, file.stem, asyncio.run(read_generator(catalogue.sandbox(), file))
            )
            return Added(generator=file.stem)
        read = read_suite(
            file,
            skip_unsupported=skip_unsupported,
            input_column=input_column,
            target_column=target_column,
            encoding=encoding,
        )
        added = suites.add(self._store, name, read.cases)
        return Added(added, read.merged + len(read.cases) - added, read.skipped, read.notes)

    def add_upload(self, name: str, files: Sequence[File], **options: Any) -> tuple[str, Added]:
        """As `add`, for one uploaded file. Returns the suite's name too, which by default is the file's."""
        if files[1:]:
            raise BadInput("A suite is added from one file at a time. Choose one.")
        with uploads.on_disk(files) as folder:
            file = folder / files[0].name
            name = name or re.sub(r"[^\w.-]+", " ", file.stem).strip(" .-")[:64]
            done = self.add(name, file, **options)
        skipped, notes = (
            [uploads.as_uploaded(folder, each) for each in part] for part in (done.skipped, done.notes)
        )
        return name, replace(done, skipped=skipped, notes=notes)

    def remove(self, name: str, confirm: Callable[[], None] | None = None) -> None:
        """Remove a suite. `confirm` is called once that is known to be possible, and raises to prevent it."""
        if self.name(name) == suites.STARTER:
            raise BadInput(
                "The starter suite is part of Pawl. Turn it off with the setting `gate.starter = false`."
            )
        if confirm:
            confirm()
        suites.remove(self._store, name)

    async def write(self, turns: Sequence[str] = ()) -> CaseRequest:
        """Have a suite written from turns that went wrong, by default the newest that was rated down or corrected."""
        self._agent.check_running()
        with refused_as(NotFound):
            known = [self._store.turns.received(turn)[0].id for turn in turns]
        complaints = Complaints(self._store)
        return await self._have_written(complaints.for_turns(known or [complaints.newest()]))

    async def widen(self, name: str) -> CaseRequest:
        """Have cases written that are like those of a small suite."""
        from evals.writer.requests import LARGEST_SMALL_SUITE, seeds_of

        if self.name(name) == suites.CONVERSATIONS:
            raise BadInput(
                f"{name} is for practice only. Use `pawl suite write TURN` for one of its requests."
            )
        if len(self._store.cases.members(name)) > LARGEST_SMALL_SUITE:
            raise BadInput(
                f"{name} has over {LARGEST_SMALL_SUITE:,} cases, which is enough. Run `pawl gate plan`."
            )
        if not seeds_of(self._store, name):
            raise BadInput(
                f"{name} has no case left to widen. That takes one with just an `input` and a `target`, which a "
                "person gave and which has not been widened. Add one with `pawl suite add`."
            )
        self._agent.check_running()
        return await self._have_written(Complaints(self._store).for_suite(name))

    async def wait_for_cases(self, request_id: str) -> CaseRequest:
        async for _ in self._agent.ticks(0.1):
            if (request := Complaints(self._store).get(request_id)).state != "writing":
                break
        return request

    def review(self, accept: Sequence[str] = (), drop: Sequence[str] = ()) -> tuple[list[str], list[str]]:
        """Decide on written cases or families, all or none. Returns the cases that were accepted, and the dropped."""
        with refused_as(NotFound), self._store.db.transaction():
            accepted = [each.id for each in review.accept(self._store, accept)] if accept else []
            dropped = [each.id for each in review.drop(self._store, drop)] if drop else []
        return [each for each in accepted if each not in dropped], dropped

    async def score(
        self, names: Sequence[str], tags: Sequence[str], progress: Progress, model: str | None = None
    ) -> tuple[Selection, list[Episode]]:
        """Run the live version on whole suites. On another `model`, those of the rules are among the default ones."""
        catalogue, version = self._agent.catalogue, self._store.incumbent()
        named = None if model is None or model == MAIN else NamedModel.of(self._agent.settings, model)
        if named and not (names or tags):
            names = [*catalogue.resolve([]), *self._store.rule_families.by_suite()]
        selection = await catalogue.select_some(names, tags)
        routed = version if model is None else routed_to(self._store, version, model)
        watch = progress("Running", len(selection.cases))
        episodes = await self.evaluate(routed, selection.cases, watch, named)
        return selection, [each.model_copy(update={"version": version}) for each in episodes]

    async def on_main_model(self, version: str, cases: list[str], progress: Progress) -> dict[str, Episode]:
        """A version's results with the main model alone. Only the cases that have no kept result are run."""
        from workers.wiring import make_runtime  # Slow to import.

        settings, version = self._agent.settings, routed_to(self._store, version, MAIN)
        runtime = make_runtime(settings, self._store, await asyncio.to_thread(self._agent.catalogue.sandbox))
        known = results.kept(runtime, version, settings.gate.keep)
        if missing := [case for case in cases if case not in known]:
            done = await self.evaluate(version, missing, progress("On the main model", len(missing)))
            known |= {each.case: each for each in done}
        return known

    async def start_run(self, name: str) -> SuiteRun:
        """Run the live version on a suite in the background, unless that is going on already."""
        self._agent.check_running()
        store, runs = self._store, SuiteRuns(self._store.db)
        cases = (await self._agent.catalogue.select_some([self.name(name)], [])).cases
        with store.db.transaction():
            run = runs.of(name)
            if not (run and run.state == "running" and results.count(store, run.id) < run.cases):
                version = store.incumbent()
                run = SuiteRun(id=self._plan(version, cases), suite=name, version=version, cases=len(cases))
                runs.begin(run)
        await self.follow_run(name)
        return run

    async def follow_run(self, name: str) -> None:
        """If the suite's run in the background has ended, store how. The worker's sweep does so only later."""
        if (run := SuiteRuns(self._store.db).of(name)) and run.state == "running":
            await self._agent.signal(lambda control: control.follow_run(run))

    async def stop_run(self, name: str) -> None:
        """End the suite's run in the background, if it has one. Its results so far are kept."""
        runs = SuiteRuns(self._store.db)
        if (run := runs.of(name)) and run.state == "running":
            runs.end(run, "stopped")
            await self._agent.signal(lambda control: control.cancel(run.id))

    async def calibrate(
        self, version: str, names: Sequence[str], tags: Sequence[str], most: int, progress: Progress
    ) -> Calibration:
        """Run a version twice on the same cases, to measure its noise."""
        cases = (await self._agent.catalogue.select_some(names, tags)).cases[:most]
        runs = [
            await self.evaluate(version, cases, progress(label, len(cases)))
            for label in ("First run", "Second run")
        ]
        return against_itself(*([episode.score for episode in run] for run in runs))

    async def evaluate(
        self, version: str, cases: list[str], watch: Callable[[int], None], model: NamedModel | None = None
    ) -> list[Episode]:
        control, run_id = await self._agent.control(), self._plan(version, cases, model)
        evaluation = asyncio.create_task(control.evaluate(run_id))
        try:
            async for _ in self._agent.ticks(0):
                watch(results.count(self._store, run_id))
                if evaluation.done():
                    break
                await asyncio.wait([evaluation], timeout=0.1)
            await evaluation
        except asyncio.CancelledError:
            await control.cancel(run_id)
            raise
        done = results.finished(self._store, run_id)
        return [done[case, version] for case in cases]

    def _plan(self, version: str, cases: list[str], model: NamedModel | None = None) -> str:
        plans.save(
            self._store,
            run_id := f"eval-{new_id()[-12:]}",
            Evaluation(version=version, cases=cases, model=model),
        )
        return run_id

    async def _have_written(self, request: CaseRequest) -> CaseRequest:
        if request.state == "writing":
            await self._agent.signal(lambda control: control.write_cases(request.id))
        return request
