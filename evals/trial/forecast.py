"""What scores can show: the gain that a suite can prove, the interval around a rate, and the agent's noise."""

import copy
import math
from dataclasses import dataclass
from random import Random
from statistics import NormalDist

from evals.gate import Ledger, Verdict

Z_95 = NormalDist().inv_cdf(0.975)
POWER = 0.8
TRIALS = 30
STEP_POINTS = 2
NOISE = 0.1
"""The share of cases that either side gets right or wrong by luck."""


@dataclass(frozen=True)
class Forecast:
    smallest_gain: float | None
    """The gain in score that is proved four times in five. None if even fixing every failure is not."""
    episodes_if_good: int
    episodes_if_useless: int


def forecast(ledger: Ledger, practice: int, sealed: int, score: float) -> Forecast:
    """Runs the real gate on simulated candidates that fix some of the incumbent's failures and break nothing."""
    gains = [
        points / 100 for points in range(STEP_POINTS, 101, STEP_POINTS) if points / 100 <= 1 - score + 1e-9
    ]
    useless = good = _simulate(ledger, practice, sealed, score, 0)[1]
    for gain in gains:
        power, good = _simulate(ledger, practice, sealed, score, gain)
        if power >= POWER:
            return Forecast(gain, good, useless)
    return Forecast(None, good, useless)


def _simulate(ledger: Ledger, practice: int, sealed: int, score: float, gain: float) -> tuple[float, int]:
    """The share of trials that prove the gain, and the mean number of episodes."""
    rng, proved, episodes = Random(0), 0, 0
    for seed in range(TRIALS):
        difficulty = [rng.random() for _ in range(practice + sealed)]
        ids = [str(number) for number in range(practice + sealed)]
        trial = copy.copy(ledger).open(ids[:practice], ids[practice:], seed)
        while (run := trial.ask()) is not None:
            needed = rng.random() if rng.random() < NOISE else difficulty[int(run.case)]
            trial.tell(run, float(needed < score + gain * (run.side == "candidate")))
            episodes += 1
        proved += trial.verdict == "better"
    return proved / TRIALS, round(episodes / TRIALS)


def interval(passed: int, cases: int) -> tuple[float, float]:
    """Wilson's 95% interval for a pass rate."""
    z = Z_95
    centre = (passed + z**2 / 2) / (cases + z**2)
    half = z / (cases + z**2) * math.sqrt(passed * (cases - passed) / cases + z**2 / 4)
    return max(0.0, centre - half), min(1.0, centre + half)


@dataclass(frozen=True)
class Calibration:
    cases: int
    first: float
    second: float
    disagreements: int
    noise: float
    """Two runs of one version differ by less than this in score, 19 times in 20."""
    verdict: Verdict | None


def against_itself(first: list[float], second: list[float]) -> Calibration:
    """Two runs of one version, put through a gate with a ledger of its own."""
    scores = {"incumbent": first, "candidate": second}
    trial = Ledger().open([], [str(number) for number in range(len(first))])
    while (run := trial.ask()) is not None:
        trial.tell(run, scores[run.side][int(run.case)])
    cases, differing = len(first), sum(one != other for one, other in zip(first, second, strict=True))
    noise = Z_95 * math.sqrt(differing) / cases
    return Calibration(cases, sum(first) / cases, sum(second) / cases, differing, noise, trial.verdict)
