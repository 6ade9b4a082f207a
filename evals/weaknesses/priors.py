"""Ranks what to try next, by which surface of the harness has fixed which kind of weakness, and at what cost.

The proposer reads these priors. So they hold how changes ended and what proposing cost, and nothing of a
trial but its verdict: its counts, cost and duration would all give sealed results away.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from pawl.store.changes.change import Change
from pawl.store.changes.states import OPEN
from pawl.store.changes.weaknesses import Kind, Surface, Weakness
from pawl.store.record.events import ModelCalled, TurnFailed
from pawl.store.store import Store

READ_BY: dict[Surface, str] = {"examples": "demonstrations.py", "hook": "hooking.py"}
"""The surfaces that a harness has only if it has this file."""
SURFACES: tuple[Surface, ...] = tuple(each for each in get_args(Surface) if each not in READ_BY)
MOST_OUTCOMES = 300

TRIES_OF_A_SURFACE, TRIES_OF_A_WEAKNESS = 2, 8
"""Each try may spend of the lifetime's error budget, so a weakness is given up until it has all new evidence."""

HALF_LIFE = 100
"""In attempts. Models and harnesses change, and with them what works."""
FIRST_GUESS = 0.2
FIRST_LEANING: dict[Surface, float] = {
    "examples": 1.4,
    "hook": 0.9,
    "tool": 1.2,
    "note": 1.1,
    "skill": 1.0,
    "routing": 0.8,
    "loop": 0.8,
    "compaction": 0.7,
    "weights": 0.6,
}
"""With nothing known, the lighter change comes first."""
POINTED_TO = 2
SURFACE_PRIOR, CELL_PRIOR = 6, 4
"""In attempts: how far a surface is drawn to the mean of all, and one kind of weakness to its surface's."""
OPTIMISM = 0.5
"""In standard deviations, so that what has seldom been tried gets its turn."""
AFTER_A_MISS_HERE, AFTER_A_MISS_ELSEWHERE = 0.35, 0.9
PROPOSING_SHARE = 0.25
"""Proposing's share of the cost of a usual attempt. The rest is testing, whose real cost is sealed."""

Result = Literal[
    "adopted", "rolled_back", "no_edit", "did_not_build", "worse", "no_gain", "turned_down", "stopped"
]
"""`stopped`: cancelled, or cut short by an error, which says nothing of the surface."""

_PATHS: dict[str, Surface] = {
    "weights.toml": "weights",
    "agent.py": "loop",
    "toolset.py": "loop",
    "repair.py": "loop",
    "small.py": "loop",
    "editing.py": "loop",
    "programs.py": "loop",
    "reminders.py": "loop",
    "tables.py": "loop",
    "clean_table.py": "loop",
    "demonstrations.py": "loop",
    "hooking.py": "loop",
    "forms.py": "loop",
    "context.py": "compaction",
    "routing.toml": "routing",
    "skills/": "skill",
    "tools/": "tool",
    "examples/": "examples",
    "hooks/": "hook",
    "prompts/": "note",
}


@dataclass(frozen=True)
class Outcome:
    change: str
    kind: Kind
    surface: Surface
    result: Result
    weakness: str | None = None
    evidence: frozenset[str] = frozenset()
    """The turns and cases that showed the weakness then."""
    tokens: int = 0
    """Spent on proposing, as is `cost_usd`."""
    cost_usd: float = 0


@dataclass(frozen=True)
class Attempt:
    weakness: Weakness
    surface: Surface
    promise: float
    """The weight that it can hope to fix, for the cost of a usual attempt. It ranks, and is no forecast."""


def outcomes(store: Store) -> list[Outcome]:
    """The ended changes that the agent proposed, oldest first."""
    found = []
    for change in store.changes.all():
        by_hand = change.source or change.installation or change.own_source or change.offer
        if change.state not in OPEN and not (by_hand or change.is_removal) and (surface := _surface(change)):
            found.append((change, surface))
    return [_outcome(store, change, surface) for change, surface in found[-MOST_OUTCOMES:]]


def usable_surfaces(
    store: Store, *, small_model: bool, further_models: bool, can_train: bool
) -> list[Surface]:
    """The surfaces on which a change could help the live version, with the models that it has."""
    tree = store.versions.tree(store.incumbent())
    further = [surface for surface, reader in READ_BY.items() if reader in tree]
    usable = {"examples": small_model, "routing": further_models, "weights": can_train}
    return [surface for surface in (*SURFACES, *further) if usable.get(surface, True)]


def order(
    past: Sequence[Outcome], weaknesses: Iterable[Weakness], surfaces: Sequence[Surface] = SURFACES
) -> list[Attempt]:
    """What to try next, the best first, and the same for the same arguments. Empty if all is given up.

    `surfaces` are those that can be proposed for. Open changes are not known here.
    """
    hope, cost = _Hopes(past), _relative_costs(past)
    attempts = []
    for weakness in weaknesses:
        missed = Counter(each.surface for each in misses(past, weakness))
        for surface in surfaces if missed.total() < TRIES_OF_A_WEAKNESS else ():
            if (here := missed[surface]) < TRIES_OF_A_SURFACE:
                left = _left(here, missed.total())
                chance = hope.of(weakness.kind, surface, pointed_to=surface in weakness.surfaces) * left
                attempts.append(Attempt(weakness, surface, weakness.weight * chance / cost.get(surface, 1)))
    return sorted(attempts, key=lambda each: (-each.promise, each.weakness.id, surfaces.index(each.surface)))


def misses(past: Sequence[Outcome], weakness: Weakness) -> list[Outcome]:
    """The tries since its last adoption that were made on some of today's evidence, and ran their course."""
    found: list[Outcome] = []
    for each in past:
        if each.weakness == weakness.id and each.result != "stopped":
            if each.result == "adopted":
                found.clear()
            elif not each.evidence.isdisjoint(weakness.evidence):
                found.append(each)
    return found


def table(past: Sequence[Outcome]) -> list[dict[str, Any]]:
    """A row for each kind of weakness and surface that has been tried, as JSON."""
    cells: dict[tuple[Kind, Surface], list[Outcome]] = defaultdict(list)
    for each in past:
        if each.result != "stopped":
            cells[each.kind, each.surface].append(each)
    rows = []
    for (kind, surface), tried in sorted(cells.items()):
        results = Counter(each.result for each in tried)
        adopted, rolled_back = results.pop("adopted", 0), results.pop("rolled_back", 0)
        rows.append(
            {
                "kind": kind,
                "surface": surface,
                "tried": len(tried),
                "adopted": adopted,
                "rolled_back": rolled_back,
                "failed": dict(sorted(results.items())),
                "mean_proposal_tokens": round(sum(each.tokens for each in tried) / len(tried)),
                "mean_proposal_usd": round(sum(each.cost_usd for each in tried) / len(tried), 4),
            }
        )
    return rows


def summary(past: Sequence[Outcome], weakness: Weakness | None = None) -> dict[str, Any]:
    """For the proposer's brief, as JSON: what was tried on this kind of weakness, and on this one. Empty if nothing."""
    rows = [row for row in table(past) if weakness is None or row["kind"] == weakness.kind]
    for row in rows:
        del row["mean_proposal_usd"]  # It depends on the luck of a cache, and a brief has to replay.
    own = [each for each in past if weakness and each.weakness == weakness.id and each.result != "stopped"]
    tried = [{"surface": each.surface, "result": each.result} for each in own[-TRIES_OF_A_WEAKNESS:]]
    return {name: value for name, value in (("by_surface", rows), ("on_this_weakness", tried)) if value}


class _Hopes:
    """Estimated rates of adoption, each shrunk towards the level above: all attempts, a surface, a kind on it."""

    def __init__(self, past: Sequence[Outcome]) -> None:
        self._tried: dict[object, float] = defaultdict(float)
        self._adopted: dict[object, float] = defaultdict(float)
        told = [each for each in past if each.result != "stopped"]
        missed: dict[str | None, list[Surface]] = defaultdict(list)
        for number, each in enumerate(told, start=1):
            weight, earlier = 0.5 ** ((len(told) - number) / HALF_LIFE), missed[each.weakness]
            # A try that follows misses had less of a chance, so it counts as less of a try.
            tried = weight * _left(earlier.count(each.surface), len(earlier))
            for key in (None, each.surface, (each.kind, each.surface)):
                self._tried[key] += tried
                self._adopted[key] += weight * (each.result == "adopted")
            if each.result == "adopted":
                earlier.clear()
            elif each.weakness:
                earlier.append(each.surface)

    def of(self, kind: Kind, surface: Surface, *, pointed_to: bool) -> float:
        tried, adopted = self._tried[kind, surface], self._adopted[kind, surface]
        overall = _drawn(self._adopted[None], self._tried[None], FIRST_GUESS, SURFACE_PRIOR)
        leaning = overall * FIRST_LEANING[surface]
        elsewhere = _drawn(
            self._adopted[surface] - adopted, self._tried[surface] - tried, leaning, SURFACE_PRIOR
        )
        rate = _drawn(adopted, tried, elsewhere * (POINTED_TO if pointed_to else 1), CELL_PRIOR)
        return rate + OPTIMISM * math.sqrt(rate * (1 - rate) / (tried + CELL_PRIOR + 1))


def _left(missed_here: int, missed: int) -> float:
    """The share of its first chance that a surface has after so many misses on a weakness."""
    return AFTER_A_MISS_HERE**missed_here * AFTER_A_MISS_ELSEWHERE ** (missed - missed_here)


def _drawn(adopted: float, tried: float, towards: float, strength: float) -> float:
    return min(0.95, (adopted + towards * strength) / (tried + strength))


def _relative_costs(past: Sequence[Outcome]) -> dict[Surface, float]:
    """The cost of an attempt on each surface, where a usual one is 1. By tokens, which a free model has too."""
    spent: dict[Surface, list[int]] = defaultdict(list)
    for each in past:
        if each.tokens:
            spent[each.surface].append(each.tokens)
    usual = sum(map(sum, spent.values())) / max(1, sum(map(len, spent.values())))
    return {
        surface: 1 + PROPOSING_SHARE * ((sum(tokens) / usual + 1) / (len(tokens) + 1) - 1)
        for surface, tokens in spent.items()
    }


def _surface(change: Change) -> Surface | None:
    touched = (each for start, each in _PATHS.items() if any(path.startswith(start) for path in change.paths))
    return change.surface or next(touched, None)


def _outcome(store: Store, change: Change, surface: Surface) -> Outcome:
    weakness, proposing = change.weakness, _proposing(store, change)
    calls = [each for each in proposing if isinstance(each, ModelCalled)]
    broke_down = any(isinstance(each, TurnFailed) and each.is_fault for each in proposing)
    kind: Kind = (
        "waste"
        if change.claim == "cheaper"
        else "complaint"
        if change.claim == "requested"
        else "failing_cases"
    )
    return Outcome(
        change.id,
        weakness.kind if weakness else kind,
        surface,
        "no_edit" if change.state == "failed" and broke_down and not change.proposal else _result(change),
        weakness.id if weakness else None,
        frozenset(weakness.evidence if weakness else ()),
        sum(call.response.usage.tokens for call in calls),
        sum(call.cost_usd for call in calls),
    )


def _result(change: Change) -> Result:
    # One that only fell with the change under it was never found at fault.
    if change.state == "adopted" or change.undone_with:
        return "adopted"
    if change.state == "rolled_back":
        return "rolled_back"
    if change.state == "inconclusive":
        return "no_gain"
    if change.state != "rejected":
        return "stopped"
    if change.verdict:
        return "worse" if change.verdict == "worse" else "no_gain" if not change.passed else "turned_down"
    return "did_not_build" if change.proposal else "no_edit"


def _proposing(store: Store, change: Change) -> list[ModelCalled | TurnFailed]:
    """The model calls and failures of the change's proposals, all of which end before its trial begins."""
    found = store.record.under(change.id, "proposal", "practice", ["model_called", "turn_failed"])
    return [each.payload for each in found if isinstance(each.payload, ModelCalled | TurnFailed)]
