"""Discounts a weakness's evidence as it ages or is fixed. Nothing is stored, so a rollback brings a weakness back."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence

from evals.weaknesses.turns import Turn
from pawl.base.encoding import canonical, digest
from pawl.store.changes.change import Change
from pawl.store.changes.complaints import CaseRequest
from pawl.store.changes.weaknesses import Weakness
from pawl.store.store import Store

HALF_LIFE_TURNS = 200
KEPT_AT_AN_ADOPTION = 0.8
QUIET_TURNS = 50
"""A weakness is taken to be gone once newer versions have served this many turns without it."""
MOST_SHOWN = 30
MOST_VERSIONS = 200
REPLIES = "replies"
"""The id prefix for a kind of request that keeps being rejected. It replaces the complaint about each."""


def name(prefix: str, *subject: object) -> str:
    return f"{prefix}-{digest(canonical(subject))[:8]}"


def shown(turns: Sequence[Turn]) -> list[str]:
    """The ids of the turns to show as evidence, the newest first."""
    return [turn.id for turn in turns[::-1][:MOST_SHOWN]]


class Fading:
    def __init__(
        self,
        store: Store,
        window: Sequence[Turn],
        requests: Sequence[CaseRequest],
        dismissed: Iterable[Weakness],
    ) -> None:
        versions, live = store.versions, store.incumbent()
        self._ages = {version: age for age, version in enumerate(versions.lineage(live))}
        # A version that had an edit which has since been undone shows faults that may have gone with it.
        in_force, undone = set(versions.edits(live)), bool(versions.reverts(live))
        self.age = {
            version: age
            for version, age in itertools.islice(self._ages.items(), MOST_VERSIONS if undone else None)
            if not undone or in_force.issuperset(versions.edits(version))
        }
        """For each version in force, the number of adoptions since."""
        changes = store.changes.all()
        self._fixes: dict[str, int] = {}
        for change in changes:
            if change.state == "adopted" and (age := self._ages.get(change.candidate or "")) is not None:
                self._fixes |= {each: min(age, self._fixes.get(each, age)) for each in aims(change, requests)}
        aimed_at = (*(each.weakness for each in changes), *(each.weakness for each in requests))
        self._named = [*dismissed, *filter(None, aimed_at)]
        self._window, self._ids = window, [turn.id for turn in window]

    def is_fixed(self, weakness: str, version: str) -> bool:
        """Whether a change for the weakness was adopted after this version."""
        return weakness in self._fixes and self._ages.get(version, len(self._ages)) > self._fixes[weakness]

    def since_fix(self, weakness: str, turns: Iterable[Turn]) -> list[Turn]:
        return [turn for turn in turns if not self.is_fixed(weakness, turn.version)]

    def earlier_name(self, prefix: str, turns: Iterable[Turn]) -> str | None:
        """The id under which some of these turns were tried or dismissed, so that a changing group keeps its id."""
        ids = {turn.id for turn in turns}
        same = (each for each in self._named if each.id.startswith(prefix) and not ids.isdisjoint(each.turns))
        return next((each.id for each in same), None)

    def freshness(self, event: str, version: str) -> float:
        """A factor from 1, for what the incumbent has just done, to 0. `event` is the newest piece of evidence."""
        later, age = self._window[bisect.bisect(self._ids, event) :], self._ages.get(version, len(self._ages))
        if sum(self.age.get(turn.version, age) < age for turn in later) >= QUIET_TURNS:
            return 0
        return float(0.5 ** (len(later) / HALF_LIFE_TURNS) * KEPT_AT_AN_ADOPTION ** min(age, 3))

    def weight(self, most: float, turns: Sequence[Turn]) -> float:
        """A weakness's weight. It rises towards `most` with the number of turns, and falls as they age."""
        fresh = self.freshness(turns[-1].id, turns[-1].version)
        return round(most * fresh * len(turns) / (len(turns) + 2), 2)


def aims(change: Change, requests: Sequence[CaseRequest]) -> Iterator[str]:
    """The ids of the weaknesses that a change was for. The owner may have named their cases instead."""
    if change.weakness:
        yield change.weakness.id
        if change.weakness.id.startswith(REPLIES):
            yield from (name("complaint", turn) for turn in change.weakness.turns)
    if change.claim == "better" and len(change.suites) == 1:
        yield from (name("cases", change.suites[0], tag) for tag in change.tags or (None,))
    for request in requests:
        if request.change == change.id or (change.claim == "better" and change.suites == [request.suite]):
            yield from (name("complaint", turn) for turn in request.turns)
            yield from [request.weakness.id] if request.weakness else []
