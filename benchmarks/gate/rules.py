"""Adoption rules: Pawl's real gate, and our re-implementations of published ones.

Cases are numbered, practice first. A rule is made once per life, and pays for every score that it reads.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from random import Random

from benchmarks.gate.vetoes import dealt, vetoed
from benchmarks.gate.worlds import Version, World
from evals.gate import Ledger, Verdict

Rule = Callable[[Version, Version], Verdict]


def pawl(world: World, rng: Random, *, thorough: bool, by_family: bool = True) -> Rule:
    ledger = Ledger(thorough=thorough)
    ids = [str(case) for case in range(world.practice + world.sealed)]
    families = dealt(ids, world.families) if by_family and world.families > 1 else []

    def judge(incumbent: Version, candidate: Version) -> Verdict:
        history = ledger.history
        known = {ids[case]: score for case, score in incumbent.seen.items()}
        trial = ledger.open(ids[: world.practice], ids[world.practice :], rng.getrandbits(32), known)
        while run := trial.ask():
            trial.tell(run, (candidate if run.side == "candidate" else incumbent).run(int(run.case)))
        assert trial.verdict
        if trial.verdict == "better" and families and vetoed(families, incumbent, candidate, rng):
            ledger.better, ledger.history = ledger.better - 1, history  # It is no discovery.
            return "worse"
        return trial.verdict

    return judge


def gepa(world: World, rng: Random) -> Rule:
    """GEPA: ahead on a minibatch of 3 practice cases, then on the mean of up to 300 validation cases."""
    validation = _sealed(world)[:300]

    def judge(incumbent: Version, candidate: Version) -> Verdict:
        batch = rng.sample(range(world.practice), 3)
        ahead = _gain(incumbent, candidate, batch) > 0 and _gain(incumbent, candidate, validation) > 0
        return "better" if ahead else "inconclusive"

    return judge


def pace(world: World, rng: Random, *, cases: int | None) -> Rule:
    """PACE: bet half the wealth on each paired case and adopt at 20, with no lifetime budget."""
    pool = _sealed(world)[:cases]

    def judge(incumbent: Version, candidate: Version) -> Verdict:
        wealth = 1.0
        for case in sorted(pool, key=lambda _: rng.random()):
            wealth *= 1 + 0.5 * (candidate.run(case) - incumbent.run(case))
            if wealth >= 20:
                return "better"
        return "inconclusive"

    return judge


def godel_machine(world: World, _rng: Random) -> Rule:
    """The Statistical Godel Machine: a screen, then Hoeffding's bound, with 10% spent harmonically."""
    harmonic = sum(1 / k for k in range(1, world.proposals + 1))
    confirmations = 0

    def judge(incumbent: Version, candidate: Version) -> Verdict:
        nonlocal confirmations
        if _gain(incumbent, candidate, range(world.practice)) <= 0:
            return "inconclusive"
        confirmations += 1
        level = 0.1 / (confirmations * harmonic)
        margin = math.sqrt(2 * math.log(1 / level) / world.sealed)
        return "better" if _gain(incumbent, candidate, _sealed(world)) > margin else "inconclusive"

    return judge


def _sealed(world: World) -> range:
    return range(world.practice, world.practice + world.sealed)


def _gain(incumbent: Version, candidate: Version, cases: Sequence[int]) -> float:
    # Rounded, so that partial scores which tie are not split by floating-point error.
    return round(sum(candidate.run(case) - incumbent.run(case) for case in cases) / len(cases), 9)


RULES: dict[str, Callable[[World, Random], Rule]] = {
    "Pawl": partial(pawl, thorough=False),
    "Pawl, thorough": partial(pawl, thorough=True),
    "Pawl, without families": partial(pawl, thorough=False, by_family=False),
    "GEPA": gepa,
    "PACE, 40 cases": partial(pace, cases=40),
    "PACE, every case": partial(pace, cases=None),
    "Godel Machine": godel_machine,
}
