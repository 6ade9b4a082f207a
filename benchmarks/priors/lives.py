"""One life: weaknesses come up, and each is worked on until it is fixed or given up.

Every rule meets the same weaknesses and the same luck, and has to deal with all of them, so none can gain by picking
the easy ones.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.priors.worlds import HOW_COMMON, KINDS, PASSES, UNFIXABLE, World
from evals import priors
from evals.priors import SURFACES, TRIES_OF_A_SURFACE, TRIES_OF_A_WEAKNESS, Outcome
from substrate.weaknesses import Surface, Weakness

OPEN_AT_ONCE = 4

Rule = Callable[[list[Outcome], list[Weakness], random.Random], tuple[Weakness, Surface]]


@dataclass(frozen=True)
class Life:
    proposals: int
    adoptions: int


def _tried(past: list[Outcome], weakness: Weakness) -> list[Surface]:
    return [each.surface for each in past if each.weakness == weakness.id]


def _priors(past: list[Outcome], open_: list[Weakness], _rng: random.Random) -> tuple[Weakness, Surface]:
    best = priors.order(past[-priors.MOST_OUTCOMES :], open_)[0]
    return best.weakness, best.surface


def _uniform(past: list[Outcome], open_: list[Weakness], rng: random.Random) -> tuple[Weakness, Surface]:
    tried = _tried(past, open_[0])
    return open_[0], rng.choice([each for each in SURFACES if tried.count(each) < TRIES_OF_A_SURFACE])


def _in_turn(past: list[Outcome], open_: list[Weakness], _rng: random.Random) -> tuple[Weakness, Surface]:
    """Each surface once before any twice, which is about the best that can be done with nothing known."""
    return open_[0], SURFACES[len(_tried(past, open_[0])) % len(SURFACES)]


RULES: dict[str, Rule] = {"priors": _priors, "uniform": _uniform, "fixed order": _in_turn}


def live(world: World, rule: Rule, seed: int, weaknesses: int) -> Life:
    rng, choices = random.Random(f"world {seed}"), random.Random(f"rule {seed}")
    fits, coming, wins = world.draw(rng), list[Weakness](), dict[tuple[str, Surface], list[bool]]()
    for number in range(weaknesses):
        if world.drifts and number in (weaknesses // 3, 2 * weaknesses // 3):
            fits = world.draw(rng)
        [kind], fixable, name = rng.choices(KINDS, HOW_COMMON), rng.random() >= UNFIXABLE, str(number)
        coming.append(
            Weakness(id=name, kind=kind, summary="", goal="", weight=rng.uniform(1, 5), cases=[name])
        )
        for surface in SURFACES:
            right = rng.random() < fits[kind][surface] and fixable
            wins[name, surface] = [rng.random() < PASSES and right for _ in range(TRIES_OF_A_SURFACE)]

    past: list[Outcome] = []
    while coming:
        weakness, surface = rule(past, coming[:OPEN_AT_ONCE], choices)
        won = wins[weakness.id, surface].pop()
        result: priors.Result = "adopted" if won else "no_gain"
        past.append(Outcome("", weakness.kind, surface, result, weakness.id, frozenset(weakness.cases)))
        if won or len(_tried(past, weakness)) == TRIES_OF_A_WEAKNESS:
            coming.remove(weakness)
    return Life(len(past), sum(each.result == "adopted" for each in past))
