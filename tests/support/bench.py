"""A change's own steps, called in order without Temporal: the same build, trial and adoption, in less time."""

import itertools

from activities.adopt import AdoptActivities
from activities.build import BuildActivities
from activities.payloads import ChangeRef
from evals.cases import suites
from evals.episodes import plans, results
from evals.episodes.episode import run_episode
from evals.trial import check_for_harm, plan_trial, run_trial
from evals.trial.plan import TrialPlan
from pawl.store.changes import adoption
from pawl.store.versions import exports
from tests.support.samples import edit, submit, unchecked
from workers.wiring import make_runtime


class Gate:
    def __init__(self, settings, store, sandbox, folder):
        self.settings, self.store, self.folder = settings, store, folder
        self.runtime = make_runtime(settings, store, sandbox)
        self._numbers = itertools.count()

    def add_suite(self, name, cases):
        suites.add(self.store, name, cases)

    async def build(self, files, claimed=(), **claim):
        directory = self.folder / f"export-{next(self._numbers)}"
        exports.export(self.store, directory, self.store.incumbent())
        change = submit(self.store, edit(directory, files), claimed, **claim)
        await BuildActivities(self.runtime, self.settings.policy).build(ChangeRef(change=change.id))
        return self.store.changes.get(change.id)

    async def attempt(self, files, claimed=(), **claim):
        """Take the files as far as they get, with an owner who approves whatever the gate has passed."""
        change = await self.build(files, claimed, **claim)
        if change.state == "running":
            await run_trial(
                self.runtime, self.settings.gate, await plan_trial(self.runtime, self.settings.gate, change)
            )
            standing = await AdoptActivities(self.store, self.settings.policy).check_approval(
                ChangeRef(change=change.id)
            )
            if standing.state == "awaiting_approval":
                await self.approve(change)
        return adoption.adopt(self.store, change.id)

    async def install(self, files):
        """Make these files part of the incumbent, untested."""
        change = await self.build(files)
        assert change.state == "running", change.reason
        return unchecked(self.store, change)

    async def approve(self, change, **how):
        """An inconclusive change, through its no-harm checks."""
        change = adoption.approve(self.store, change.id, self.store.home.read_owner_token(), **how)
        if change.harm_run:
            await check_for_harm(self.runtime, self.settings.gate, change.harm_run)
        return self.store.changes.get(change.id)

    async def episode(self, case):
        [member] = suites.enrol(self.store, "loose", [case])
        return await run_episode(
            self.runtime, f"eval-{next(self._numbers)}", member.case, self.store.incumbent()
        )

    def plan(self, change):
        return plans.load(self.store, self._run(change), TrialPlan)

    def episodes(self, change):
        return list(results.finished(self.store, self._run(change)).values())

    def _run(self, change):
        return f"{change.id}/trial-{change.candidate[:12]}"
