"""Run a rule through whole lives, and average what it adopted and spent."""

from dataclasses import dataclass
from random import Random
from statistics import fmean, stdev

from benchmarks.gate.rules import RULES
from benchmarks.gate.worlds import Proposer, World
from evals.gate import Verdict


@dataclass(frozen=True)
class Life:
    adoptions: int
    false_adoptions: int
    """Adoptions whose true gain was zero or less, or that harmed a family."""
    gain: float
    episodes: int


@dataclass(frozen=True)
class Summary:
    """Means over lives. A life with no adoptions has a false share of 0, as in the false discovery rate."""

    false_share: float
    lives_with_false: float
    gain_points: float
    gain_error_points: float
    """The standard error of `gain_points`."""
    episodes: float


def live(world: World, rule: str, seed: int) -> Life:
    proposer, judge = Proposer(world, seed), RULES[rule](world, Random(seed))
    incumbent = proposer.first()
    verdict: Verdict = "inconclusive"
    adoptions = false_adoptions = episodes = 0
    for _ in range(world.proposals):
        candidate = proposer.propose(incumbent, verdict)
        verdict = judge(incumbent, candidate)
        if verdict == "better":
            adoptions += 1
            false_adoptions += candidate.rate <= incumbent.rate or candidate.harms_a_family_of(incumbent)
            incumbent, discarded = candidate, incumbent
        else:
            discarded = candidate
        episodes += discarded.episodes
    return Life(adoptions, false_adoptions, incumbent.rate - world.start, episodes + incumbent.episodes)


def summarise(world: World, rule: str, seeds: range) -> Summary:
    lives = [live(world, rule, seed) for seed in seeds]
    points = [100 * life.gain for life in lives]
    return Summary(
        false_share=fmean(life.false_adoptions / max(life.adoptions, 1) for life in lives),
        lives_with_false=fmean(life.false_adoptions > 0 for life in lives),
        gain_points=fmean(points),
        gain_error_points=stdev(points) / len(points) ** 0.5,
        episodes=fmean(life.episodes for life in lives),
    )
