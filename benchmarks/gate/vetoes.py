"""python -m benchmarks.gate.vetoes: how often the no-harm check vetoes an equal candidate, and a harmful one."""

import argparse
from collections.abc import Callable, Sequence
from random import Random

import numpy as np

from benchmarks.gate.worlds import BROKEN, Proposer, Version, World
from evals.gate.harm import Family, HarmCheck, first_look, loss_repeats
from evals.gate.pairs import Pairs

FIRST_SEED = 1_000_000
CASES_TO_CHECK = 40  # The default of `gate.regression_cases`.
IN_THE_PROOF = 30  # Cases that both sides have run before the check begins.
START = 0.7


def vetoed(families: Sequence[Family], incumbent: Version, candidate: Version, rng: Random) -> bool:
    """The real check, as a trial drives it."""
    check = HarmCheck(families, CASES_TO_CHECK)
    cases = [str(case) for case in candidate.seen]
    while cases:
        for case in cases:
            check.tell(case, incumbent.run(int(case)), candidate.run(int(case)))
        cases = check.ask()
    if check.harmed():
        return True
    for lost in check.doubts().values():
        again = Pairs()
        for case in lost * 2:
            again.add(incumbent.rerun(int(case), rng), candidate.rerun(int(case), rng))
        if loss_repeats(again):
            return True
    return False


def dealt(cases: Sequence[str], count: int) -> list[Family]:
    """A suite, and its `count` families."""
    look = first_look(CASES_TO_CHECK, count)
    return [*(Family(cases[start::count], look) for start in range(count) if count > 1), Family(cases, 0)]


def _by_words(cases: Sequence[str]) -> list[Family]:
    """Free text: no family is plain to see, and 200 words are each in 5% of the cases."""
    rng = Random(0)
    groups = [cases[::20], *([case for case in cases if rng.random() < 0.05] for _ in range(199))]
    rng.shuffle(shuffled := list(range(len(groups))))
    unlisted = [Family(groups[index], 2, listed=False) for index in shuffled]
    return [*unlisted, Family(cases, 0)]


# Each layout's number of cases, its families, and the stride of the one that a harmful candidate breaks.
LAYOUTS: dict[str, tuple[int, Callable[[Sequence[str]], list[Family]], int | None]] = {
    "1 family of 150": (150, lambda cases: dealt(cases, 1), None),
    "5 families of 30": (150, lambda cases: dealt(cases, 5), 5),
    "20 families of 30": (600, lambda cases: dealt(cases, 20), 20),
    "30 families of 5": (150, lambda cases: dealt(cases, 30), 30),
    "200 shared words": (600, _by_words, 20),
}
MODELS: dict[str, World] = {
    "standard": World(start=START),
    "very noisy": World(start=0.5, spread=0.7, churn=0.4),
    "deterministic": World(start=START, scores="deterministic"),
}


def measure(layout: str, model: str, seeds: range, *, harmful: bool) -> tuple[float, float]:
    """The share of candidates vetoed, and the mean number of further cases that the check ran.

    Every candidate has noise of its own on each case. One that is not harmful has the incumbent's true score.
    """
    size, arrange, stride = LAYOUTS[layout]
    families = arrange([str(case) for case in range(size)])
    world = World(**{**vars(MODELS[model]), "practice": 0, "sealed": size})
    vetoes = cases = 0
    for seed in seeds:
        rng, noise = Random(seed), np.random.default_rng([seed, 1])
        incumbent = Proposer(world, seed).first()
        logits = incumbent.logits + world.churn * noise.standard_normal(world.population)
        if harmful:
            logits[::stride] -= BROKEN
        candidate = Version(world, logits, incumbent.rate, noise)
        for case in rng.sample(range(size), IN_THE_PROOF):
            candidate.run(case)
        vetoes += vetoed(families, incumbent, candidate, rng)
        cases += candidate.episodes - IN_THE_PROOF
    return vetoes / len(seeds), cases / len(seeds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gate.vetoes", description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="for each cell (default 1000)")
    parser.add_argument("--seed", type=int, default=FIRST_SEED, help="the first trial's seed")
    args = parser.parse_args()
    if args.trials < 1 or args.seed < 0:
        parser.error("--trials must be at least 1 and --seed at least 0")
    seeds = range(args.seed, args.seed + args.trials)
    print("Each cell: equal candidates vetoed / harmful ones vetoed / further cases for an equal one\n")
    print(f"| Suite | {' | '.join(MODELS)} |\n|---|{'---|' * len(MODELS)}")
    for layout, (_, _, stride) in LAYOUTS.items():
        cells = []
        for model in MODELS:
            equal, cases = measure(layout, model, seeds, harmful=False)
            caught = f"{measure(layout, model, seeds, harmful=True)[0]:.0%}" if stride else "none"
            cells.append(f"{equal:.1%} / {caught} / {cases:.0f}")
        print(f"| {layout} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
