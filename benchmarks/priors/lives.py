"""One life: weaknesses come up, and each is worked on until it is fixed or given up.

Every rule meets the same weaknesses and the same luck, and has to deal with all of them, so none can gain by picking
the easy ones.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass, replace

from benchmarks.priors.worlds import HOW_COMMON, KINDS, PASSES, UNFIXABLE, World
from evals.weaknesses import priors
from evals.weaknesses.priors import SURFACES, TRIES_OF_A_SURFACE, TRIES_OF_A_WEAKNESS, Outcome
from pawl.store.changes.weaknesses import Surface, Weakness

OPEN_AT_ONCE = 4


@dataclass(frozen=True)
class Life:
    proposals: int
    adoptions: int


@dataclass(frozen=True)
class Situation:
    past: list[Outcome]
    open: list[Weakness]
    rng: random.Random
    fits: dict[str, dict[Surface, float]]
    """The world's own chances, for each weakness. No real agent has them."""

    def tried(self, weakness: Weakness) -> list[Surface]:
        return [each.surface for each in self.past if each.weakness == weakness.id]


Choice = tuple[Weakness, Surface]
Rule = Callable[[Situation], Choice]


def _priors(now: Situation) -> Choice:
    best = priors.order(now.past, now.open)[0]
    return best.weakness, best.surface


def _uniform(now: Situation) -> Choice:
    tried = now.tried(now.open[0])
    return now.open[0], now.rng.choice([each for each in SURFACES if tried.count(each) < TRIES_OF_A_SURFACE])


def _in_turn(now: Situation) -> Choice:
    """Each surface once before any twice, which is the best that can be done with nothing known."""
    return now.open[0], SURFACES[len(now.tried(now.open[0])) % len(SURFACES)]


def _knowing(now: Situation) -> Choice:
    """What priors would come to after endless learning."""
    tried, fits = now.tried(now.open[0]), now.fits[now.open[0].id]

    def chance(surface: Surface) -> float:
        right = fits[surface] * (1 - PASSES) ** tried.count(surface)
        return right / (right + 1 - fits[surface])

    return now.open[0], max((each for each in SURFACES if tried.count(each) < TRIES_OF_A_SURFACE), key=chance)


RULES: dict[str, Rule] = {
    "priors": _priors,
    "uniform": _uniform,
    "fixed order": _in_turn,
    "knowing": _knowing,
}


def live(world: World, rule: Rule, seed: int, weaknesses: int) -> Life:
    rng, now = random.Random(f"world {seed}"), Situation([], [], random.Random(f"rule {seed}"), {})
    fits, coming, wins = world.draw(rng), list[Weakness](), dict[tuple[str, Surface], list[bool]]()
    for number in range(weaknesses):
        if world.drifts and number in (weaknesses // 3, 2 * weaknesses // 3):
            fits = world.draw(rng)
        [kind], fixable, name = rng.choices(KINDS, HOW_COMMON), rng.random() >= UNFIXABLE, str(number)
        coming.append(
            Weakness(id=name, kind=kind, summary="", goal="", weight=rng.uniform(1, 5), cases=[name])
        )
        now.fits[name] = fits[kind]
        for surface in SURFACES:
            right = rng.random() < fits[kind][surface] and fixable
            wins[name, surface] = [rng.random() < PASSES and right for _ in range(TRIES_OF_A_SURFACE)]

    past = now.past
    while coming:
        weakness, surface = rule(replace(now, open=coming[:OPEN_AT_ONCE]))
        won = wins[weakness.id, surface].pop()
        result: priors.Result = "adopted" if won else "no_gain"
        past.append(Outcome("", weakness.kind, surface, result, weakness.id, frozenset(weakness.cases)))
        if won or len(now.tried(weakness)) == TRIES_OF_A_WEAKNESS:
            coming.remove(weakness)
    return Life(len(past), sum(each.result == "adopted" for each in past))
