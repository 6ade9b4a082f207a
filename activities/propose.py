"""Propose: the incumbent edits an exported copy of itself, knowing its failed practice cases and past attempts."""

import json
from dataclasses import dataclass
from typing import Any

from temporalio import activity

from activities.payloads import ChangeRef, RunRef, Standing
from activities.proposer_tools import proposer_builtins
from evals import plans, results, suites
from evals.catalogue import Catalogue
from evals.episodes import TURN
from evals.evaluations import Evaluation
from evals.results import Episode
from evals.settings import GateSettings
from runtime.context import Runtime, Scope
from runtime.round import run_turn
from sandbox.files import remove_tree
from substrate.changes import OPEN, Change
from substrate.encoding import excerpt
from substrate.errors import BadInput
from substrate.events import TurnFailed
from substrate.policy import Policy
from substrate.trees import read_directory, write_directory

DEFAULT_GOAL = "Stop getting this kind of request wrong."
NOTHING_TO_FIX = "There is nothing to fix: the agent passes every practice case."
MAX_ATTEMPTS_TOLD = 10


@dataclass(frozen=True)
class ProposeActivities:
    runtime: Runtime
    policy: Policy
    gate: GateSettings

    @activity.defn
    async def plan_baseline(self, ref: ChangeRef) -> RunRef | None:
        """The run that finds out which practice cases the incumbent fails, if that is not known yet."""
        store = self.runtime.store
        if (change := store.changes.get(ref.change)).needs_a_tap:
            return None
        change = store.changes.advance(change.id, suites=self._catalogue.resolve(change.suites, change.tags))
        if change.proposal or change.state not in OPEN:
            return None
        base = change.base or store.incumbent()
        store.changes.advance(
            change.id, step="propose", base=base, reason="Finding out what the agent gets wrong."
        )
        known = results.kept(self.runtime, base, self.gate.keep)
        if not (missing := [case for case in await self._practice(change) if case not in known]):
            return None
        plans.save(store, _baseline(change), Evaluation(version=base, cases=missing))
        return RunRef(run=_baseline(change), change=change.id)

    @activity.defn
    async def propose(self, ref: ChangeRef) -> Standing:
        changes = self.runtime.store.changes
        change = changes.get(ref.change)
        if change.state in OPEN and not change.proposal:
            changes.advance(change.id, paused=False, reason="The agent is writing a proposal.")
            await self._propose(change)
        return Standing.of(changes.get(ref.change))

    async def _propose(self, change: Change) -> None:
        assert change.base is not None
        store, stream = self.runtime.store, f"{change.id}/proposal"
        origin, copy = store.versions.tree(change.base), store.workspaces.scratch(stream)
        if not store.turns.started(stream, TURN):
            failures = [episode for episode in await self._results(change) if episode.score < 1]
            if not failures and not change.goal:
                store.changes.conclude(change.id, "rejected", NOTHING_TO_FIX)
                return
            remove_tree(copy)
            write_directory(origin, copy)
            store.record.open_stream(stream, "practice")
            store.turns.start(stream, TURN, change.base, json.dumps(self._brief(change, failures)))

        scope = Scope(stream, copy, proposer_builtins(self.policy), entry="improver.propose")
        ending = await run_turn(self.runtime, scope, TURN)
        if isinstance(ending, TurnFailed):
            store.changes.conclude(change.id, "failed", f"The proposer failed. {ending.reason}")
            return
        try:
            edited = read_directory(copy)
        except BadInput as error:
            store.changes.conclude(change.id, "rejected", str(error))
            return
        if edited.files == origin and not edited.refused:
            store.changes.conclude(
                change.id, "rejected", f"No edit was proposed. {excerpt(ending.text, 300)}"
            )
        else:
            store.changes.propose(change.id, origin, edited)

    @property
    def _catalogue(self) -> Catalogue:
        return Catalogue.of(self.runtime, self.gate)

    async def _practice(self, change: Change) -> list[str]:
        return (await self._catalogue.select(change.suites, change.tags)).practice[: self.gate.practice_cases]

    async def _results(self, change: Change) -> list[Episode]:
        assert change.base is not None
        known = results.kept(self.runtime, change.base, self.gate.keep)
        known |= {
            done.case: done for done in results.finished(self.runtime.store, _baseline(change)).values()
        }
        return [known[case] for case in await self._practice(change) if case in known]

    def _brief(self, change: Change, failures: list[Episode]) -> dict[str, Any]:
        """All that the proposer is told. Nothing here may derive from a sealed case, but for verdicts."""
        assert change.base is not None
        store = self.runtime.store
        failed = [(suites.load(store, episode.case)[0], episode) for episode in failures]
        ended = [other for other in store.changes.all() if other.state not in OPEN]
        tried = [other for other in ended if other.proposal and not other.own_source]
        return {
            "goal": change.goal or DEFAULT_GOAL,
            "claim": change.claim,
            "files": sorted(store.versions.tree(change.base)),
            "failures": [
                {"input": case.input, "target": case.target, "reply": episode.reply, "why": episode.failure}
                for case, episode in failed
            ],
            "attempts": [
                {
                    "goal": other.goal,
                    "state": other.state,
                    "reason": other.reason,
                    "diff": excerpt(store.changes.diff_for_agent(other), 8000),
                }
                for other in tried[-MAX_ATTEMPTS_TOLD:]
            ],
        }


def _baseline(change: Change) -> str:
    return f"{change.id}/baseline"
