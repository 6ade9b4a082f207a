"""Chooses the improvement loop's next attempt: pin a rule, run practice cases, write cases or make a change."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from evals import weaknesses
from evals.cases.catalogue import Catalogue
from evals.cases.suites import STARTER
from evals.cases.written import procedure_suites
from evals.episodes import plans, results
from evals.episodes.evaluations import Evaluation
from evals.weaknesses import priors, prospects
from evals.weaknesses.measuring import EVER, lately_measured, note_measurements
from pawl.agent.context import Runtime
from pawl.base.errors import BadInput
from pawl.improve.pruning import propose_removal
from pawl.local.training import why_unavailable
from pawl.settings.changes import GateSettings
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.initiative.campaigns import AMBIENT, Attempt, Campaign
from pawl.store.changes.states import OPEN
from pawl.store.changes.weaknesses import Surface, Weakness
from pawl.store.record.chain import new_id


@dataclass(frozen=True)
class Agenda:
    runtime: Runtime
    gate: GateSettings
    campaign: Campaign
    has_trainer: bool
    """Whether some worker can train, as this one may not."""

    async def begin_next(self) -> Attempt | None:
        """Store the next attempt, together with its run, its request for cases or its change."""
        store, practice = self.runtime.store, await self._practice()
        note_measurements(self.runtime, practice)
        # Rules first: it takes a few calls, and their cases guard whatever is changed next.
        if attempt := self._pin_a_rule():
            return attempt
        # However old a result is, it is not taken again here: an idle agent would pay for that week after week.
        version = store.incumbent()
        seen = results.tried(self.runtime, version)
        fresh = lately_measured(self.runtime, self.gate.keep)
        due = (case for suite, cases in practice.items() if suite not in fresh for case in cases)
        if missing := [case for case in dict.fromkeys(due) if case not in seen]:
            with store.db.transaction():
                run = f"practice-{new_id()[-12:]}"
                plans.save(store, run, Evaluation(version=version, cases=missing))
                summary = f"Running {len(missing)} practice cases."
                return self._keep(Attempt(id=run, campaign=self.campaign.id, kind="measure", summary=summary))
        known = results.recent(store, version, EVER)
        sound = {
            suite
            for suite, cases in practice.items()
            if cases and all(case in known and known[case].score == 1 for case in cases)
        }
        for choice in await asyncio.to_thread(lambda: list(self._choices())):
            with store.db.transaction():
                if attempt := self._begin(choice.weakness, choice.surface, sound):
                    return self._keep(attempt)
        return await asyncio.to_thread(self._prune) if self.campaign.id == AMBIENT else None

    def _prune(self) -> Attempt | None:
        store, suites = self.runtime.store, Catalogue.of(self.runtime, self.gate).names()
        with store.db.transaction():
            if self._has_ended or (change := propose_removal(store, suites, datetime.now(UTC))) is None:
                return None
            return self._keep(Attempt(id=change.id, campaign=AMBIENT, kind="change", summary=change.goal))

    def _pin_a_rule(self) -> Attempt | None:
        """Have cases written for a rule that has none, unless the campaign is about something else."""
        campaign, store = self.campaign, self.runtime.store
        with store.db.transaction():
            if campaign.weakness or campaign.suites or self._has_ended:
                return None
            if (request := Complaints(store).for_next_rule()) is None:
                return None
            summary = f"Writing cases for rule {request.pins}."
            return self._keep(
                Attempt(id=request.id, campaign=campaign.id, kind="write_cases", summary=summary)
            )

    async def _practice(self) -> dict[str, list[str]]:
        """The practice cases by suite. The starter counts only if named: it says little about the owner's work."""
        catalogue, found = Catalogue.of(self.runtime, self.gate), {}
        own, aside = self.runtime.store.cases.suite_names(), procedure_suites(self.runtime.store)
        for suite in self.campaign.suites or [each for each in own if each not in aside]:
            with contextlib.suppress(BadInput):  # One broken generator must not stop all work.
                found[suite] = (await catalogue.select([suite])).practice[: self.gate.practice_cases]
        return found

    def _choices(self) -> Iterator[priors.Attempt]:
        store, campaign = self.runtime.store, self.campaign
        found, past = weaknesses.weaknesses(store, self.gate), priors.outcomes(store)
        if campaign.weakness:  # The owner's word outweighs having given up.
            named = [each for each in found if each.id == campaign.weakness]
            surfaces = self._surfaces()
            if named and named[0].kind == "procedure" and not campaign.surface:
                surfaces = named[0].surfaces
            yield from priors.order(past, named, surfaces) or priors.order([], named, surfaces)
            return
        # Their suites too, or one family would be taken up twice, as a complaint and as failing cases.
        taken = [each.weakness for each in store.changes.all(*OPEN) if each.weakness]
        aside = prospects.set_aside(store, found)
        # Every harm check leaves failed starter cases. Trying them all would use up the error budget of the owner's.
        skips_starter = not campaign.suites and bool(store.cases.suite_names())
        open_to_try = [
            each
            for each in found
            if each.id not in aside
            and not (skips_starter and each.suites == [STARTER])
            and not any(other.id == each.id or _same_cases(other, each) for other in taken)
            and (not campaign.suites or set(campaign.suites) & set(each.suites))
        ]
        yield from priors.order(past, open_to_try, self._surfaces())

    def _surfaces(self) -> list[Surface]:
        if self.campaign.surface:
            return [self.campaign.surface]
        return priors.usable_surfaces(
            self.runtime.store,
            small_model=self.runtime.model.small,
            further_models=bool(self.runtime.further_models),
            can_train=self.has_trainer or not why_unavailable(self.runtime.model.base),
        )

    def _begin(self, weakness: Weakness, surface: Surface, sound: set[str]) -> Attempt | None:
        """Begin work on a weakness, or None if nothing can be done. `sound` suites have no failing practice case."""
        store = self.runtime.store
        if self._has_ended:
            return None
        about = {
            "campaign": self.campaign.id,
            "weakness": weakness.id,
            "summary": weakness.summary,
            "evidence": weakness.evidence,
        }
        if not weakness.suites:
            request = Complaints(store).for_weakness(weakness)
            # One that the owner made by hand has a workflow already, and is not under the loop's limits.
            if request.state == "writing" and request.weakness and not store.campaigns.attempt_of(request.id):
                return Attempt.model_validate({**about, "id": request.id, "kind": "write_cases"})
            if request.suite is None:
                return None
            weakness = weakness.model_copy(update={"suites": [request.suite]})
        if weakness.claim == "better" and not weakness.cases and sound.issuperset(weakness.suites):
            return None
        change = store.changes.request("agent", weakness.goal, weakness.suites, weakness.tags, weakness.claim)
        store.changes.advance(change.id, weakness=weakness, surface=surface)
        return Attempt.model_validate({**about, "id": change.id, "kind": "change"})

    def _keep(self, attempt: Attempt) -> Attempt | None:
        return None if self._has_ended else self.runtime.store.campaigns.keep(attempt)

    @property
    def _has_ended(self) -> bool:
        """Whether the campaign has ended. The owner may have stopped it while weaknesses were being ranked."""
        return self.runtime.store.campaigns.get(self.campaign.id).end is not None


def _same_cases(one: Weakness, other: Weakness) -> bool:
    return bool(one.suites) and (one.suites, one.tags) == (other.suites, other.tags)
