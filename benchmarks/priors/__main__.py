"""Print proposals per adoption, with and without priors: python -m benchmarks.priors"""

import argparse
import random
from collections.abc import Sequence

from benchmarks.priors.lives import RULES, Life, live
from benchmarks.priors.worlds import WORLDS

FIRST_SEED = 10_000
"""The constants in `evals.weaknesses.priors` were chosen on seeds below 1,000."""
RESAMPLES = 1000


def per_adoption(lives: Sequence[Life]) -> float:
    return sum(each.proposals for each in lives) / max(1, sum(each.adoptions for each in lives))


def fixed(lives: Sequence[Life], weaknesses: int) -> float:
    return sum(each.adoptions for each in lives) / (weaknesses * len(lives))


def saving(ours: Sequence[Life], theirs: Sequence[Life]) -> str:
    """With a 95% interval, from a bootstrap over pairs of lives."""

    def among(chosen: Sequence[int]) -> float:
        return 1 - per_adoption([ours[each] for each in chosen]) / per_adoption(
            [theirs[each] for each in chosen]
        )

    rng, everything = random.Random(0), range(len(ours))
    spread = sorted(among(rng.choices(everything, k=len(ours))) for _ in range(RESAMPLES))
    return f"{among(everything):.0%} ({spread[RESAMPLES // 40]:.0%} to {spread[-1 - RESAMPLES // 40]:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lives", type=int, default=100)
    parser.add_argument("--weaknesses", type=int, nargs="+", default=[15, 60], help="in a life")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    if min(options.lives, *options.weaknesses) < 1:
        parser.error("give at least one life and one weakness")
    seeds = range(options.first_seed, options.first_seed + options.lives)
    print(
        "| World | Weaknesses | Priors | Uniform | Fixed order | Knowing | Saved on uniform | Saved on fixed order |"
    )
    print("|---" * 8 + "|")
    for name, world in WORLDS.items():
        for count in options.weaknesses:
            lives = {key: [live(world, rule, seed, count) for seed in seeds] for key, rule in RULES.items()}
            cells = [
                *(f"{per_adoption(each):.1f} ({fixed(each, count):.0%})" for each in lives.values()),
                *(saving(lives["priors"], lives[other]) for other in ("uniform", "fixed order")),
            ]
            print(f"| {name} | {count} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
