"""Simulated agents and proposers.

Each case has a logit, and a version of the agent is one logit per case. A candidate moves every logit by its
own noise, plus a common shift chosen so that its true gain over the whole population of cases is known.
"""

import math
from dataclasses import dataclass
from random import Random
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from evals.gate import Verdict

Floats = NDArray[np.float64]

POPULATION = 3000  # At the least.
CHECKS = 5  # Per case, where scores are partial.
NEUTRAL_SHARE = 0.6  # Of the proposals that are not good; the rest do harm.
HARM = (1 / 60, 1 / 6)  # The share of its score that a harmful proposal loses.
MEMORISED = 1.0  # Log-odds that an overfitting proposer adds on the practice cases, and nowhere else.
BROKEN = 8.0  # Log-odds that a proposal takes from a family that it breaks.
HARMED = 0.2  # A family is harmed if its true score falls by this much.
SOLVED_WITHIN = 1e-5
# How much of its last candidate's noise an adaptive proposer keeps. It pushes on where the suite agreed,
# turns back where it objected and otherwise tries a variant, so it fits the sealed cases by verdicts alone.
KEPT_AFTER: dict[Verdict, float] = {"better": 0.8, "worse": -0.8, "inconclusive": 0.5}


@dataclass(frozen=True)
class World:
    """The defaults are the standard world."""

    practice: int = 60
    sealed: int = 540
    proposals: int = 60
    start: float = 0.45
    """The first version's true score."""
    good_share: float = 0.2
    fixes: tuple[float, float] = (0.05, 0.30)
    """The share of the remaining failures that a good proposal fixes."""
    spread: float = 2.5
    """The standard deviation of the logits. The smaller, the more cases are coin flips."""
    churn: float = 0.7
    """The standard deviation of a candidate's own noise."""
    scores: Literal["sampled", "deterministic", "partial"] = "sampled"
    proposer: Literal["independent", "overfitting", "adaptive"] = "independent"
    families: int = 1
    """Cases are dealt to them in turn."""
    breaking_share: float = 0.0
    """The share of the good proposals that also break one family. They still gain on the whole."""

    @property
    def population(self) -> int:
        return max(POPULATION, self.practice + self.sealed)


WORLDS = {
    "standard": World(),
    "no good proposals": World(good_share=0.0),
    "very noisy": World(spread=0.7, churn=0.4),
    "deterministic": World(scores="deterministic"),
    "partial scores": World(scores="partial"),
    "100 sealed cases": World(practice=40, sealed=100),
    "30 sealed cases": World(practice=15, sealed=30),
    "45 sealed, large fixes": World(practice=15, sealed=45, proposals=30, start=0.3, fixes=(0.2, 0.8)),
    "overfits practice": World(proposer="overfitting"),
    "adapts to verdicts": World(proposer="adaptive"),
    "adapts, none good": World(proposer="adaptive", scores="deterministic", good_share=0.0),
    "15,000 cases": World(sealed=14_940),
    "hidden harmed family": World(families=20, breaking_share=0.5),
}


class Version:
    """One version of the agent. Its score on a case is drawn once and kept; `seen` is what was paid for."""

    def __init__(self, world: World, logits: Floats, rate: float, rng: np.random.Generator) -> None:
        self._world, self.rate = world, rate
        self.logits = _shifted(world, logits, rate)
        self.seen: dict[int, float] = {}
        self.reruns = 0
        suite = self.logits[: world.practice + world.sealed].copy()
        if world.proposer == "overfitting" and rng.random() < 0.5:
            suite[: world.practice] += MEMORISED
        if world.scores == "deterministic":
            scores = (suite > 0).astype(float)
        else:
            checks = CHECKS if world.scores == "partial" else 1
            scores = (rng.random((checks, len(suite))) < _sigmoid(suite)).mean(axis=0)
        self._scores: list[float] = scores.tolist()

    def run(self, case: int) -> float:
        self.seen[case] = self._scores[case]
        return self._scores[case]

    def rerun(self, case: int, rng: Random) -> float:
        """A new draw, for a world of passes and failures."""
        self.reruns += 1
        return float(rng.random() < _chances(self._world, self.logits[case : case + 1])[0])

    @property
    def episodes(self) -> int:
        return len(self.seen) + self.reruns

    def harms_a_family_of(self, other: "Version") -> bool:
        if (families := self._world.families) == 1:
            return False
        fall = _chances(self._world, other.logits) - _chances(self._world, self.logits)
        return any(fall[family::families].mean() >= HARMED for family in range(families))


class Proposer:
    """Draws the same stream of gains for every rule, whatever the rule adopts."""

    def __init__(self, world: World, seed: int) -> None:
        self._world = world
        self._rng = np.random.default_rng(seed)
        self._noise: Floats = self._rng.standard_normal(world.population)

    def first(self) -> Version:
        world = self._world
        return Version(world, self._rng.normal(0, world.spread, world.population), world.start, self._rng)

    def propose(self, incumbent: Version, last_verdict: Verdict) -> Version:
        world, rng = self._world, self._rng
        good, neutral, size = rng.random() < world.good_share, rng.random() < NEUTRAL_SHARE, rng.random()
        if good:
            gain = _between(world.fixes, size) * (1 - incumbent.rate)
        else:
            gain = 0.0 if neutral else -_between(HARM, size) * incumbent.rate

        kept = KEPT_AFTER[last_verdict] if world.proposer == "adaptive" else 0.0
        self._noise = kept * self._noise + math.sqrt(1 - kept**2) * rng.standard_normal(world.population)

        centre = incumbent.logits.mean()
        moved = incumbent.logits - centre + world.churn * self._noise
        logits = centre + moved * world.spread / moved.std()
        if good and world.breaking_share and rng.random() < world.breaking_share:
            logits[rng.integers(world.families) :: world.families] -= BROKEN
        return Version(world, logits, incumbent.rate + gain, rng)


def _between(bounds: tuple[float, float], position: float) -> float:
    return bounds[0] + position * (bounds[1] - bounds[0])


def _sigmoid(logits: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-logits))
    return chances


def _chances(world: World, logits: Floats) -> Floats:
    return (logits > 0).astype(float) if world.scores == "deterministic" else _sigmoid(logits)


def _shifted(world: World, logits: Floats, rate: float) -> Floats:
    """The logits, moved together until the population's true score is `rate`."""
    if world.scores == "deterministic":
        failures = min(math.floor((1 - rate) * len(logits)), len(logits) - 1)
        return logits - float(np.partition(logits, failures)[failures])
    while True:  # Newton's method, with the step capped so that it cannot overshoot into a flat tail.
        chances = _sigmoid(logits)
        error = rate - chances.mean()
        if abs(error) < SOLVED_WITHIN:
            return logits
        logits = logits + min(1.0, max(-1.0, error * len(logits) / (chances @ (1 - chances))))
