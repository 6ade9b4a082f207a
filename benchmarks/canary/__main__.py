"""Usage: python -m benchmarks.canary [--lives N]. Prints the table in benchmarks/canary/README.md."""

import argparse
import math
import statistics

from benchmarks.canary.lives import Life, World, live
from benchmarks.canary.users import EQUAL, User, Version

RATER, USUAL, THUMBS_ONLY = User(), User(rates=0.05, reacts=0.4), User(rates=0.05)
MOODY = User(moods=0.7)
WORSE = Version(accept_rate=0.5)
FLAKY = Version(fault_rate=0.05)

WORLDS = [
    World("Crashes on every turn", Version(fault_rate=1), USUAL),
    World("Crashes on every turn; low tier", Version(fault_rate=1), USUAL, has_canary=False),
    World("Crashes on 3 turns in 10", Version(fault_rate=0.3), USUAL),
    World("Costs 10 times as much", Version(cost=10), USUAL),
    World("80% to 50%; every turn rated", WORSE, RATER),
    World("80% to 50%; 1 in 20 rated", WORSE, USUAL),
    World("80% to 50%; 1 in 20 rated, and no other sign", WORSE, THUMBS_ONLY),
    World("80% to 50%; every turn rated; low tier", WORSE, RATER, has_canary=False),
    World("80% to 50%; 1 in 20 rated; low tier", WORSE, USUAL, has_canary=False),
    World("80% to 50%; every turn rated; moods; by conversation", WORSE, MOODY, "conversation"),
    World("Equal; every turn rated", EQUAL, RATER),
    World("Equal; 1 in 20 rated", EQUAL, USUAL),
    World("Equal; every turn rated; moods", EQUAL, MOODY),
    World("Equal; every turn rated; moods; by conversation", EQUAL, MOODY, "conversation"),
    World("Equal; every turn rated; moods; low tier", EQUAL, MOODY, has_canary=False),
    World("Equal; every turn rated; both crash on 1 turn in 20", FLAKY, RATER, incumbent=FLAKY),
]
COLUMNS = (
    "Candidate; user",
    "Rolled back",
    "Its turns",
    "Its rated turns",
    "Days",
    "Owner asked",
    "Rechecked",
)


def row(world: World, lives: list[Life]) -> list[str]:
    def median(field: str) -> str:
        """Over all lives: one that is never rolled back counts as endless."""
        middle = statistics.median(getattr(life, field) if life.rolled_back else math.inf for life in lives)
        return "" if middle == math.inf else f"{middle:.0f}"

    def share(field: str) -> float:
        return statistics.fmean(getattr(life, field) for life in lives)

    gone = share("rolled_back")
    margin = 1.96 * math.sqrt(gone * (1 - gone) / len(lives))
    most = f" (at most {max(life.turns for life in lives)})" if world.candidate.fault_rate == 1 else ""
    medians = [median("turns") + most, median("rated"), median("days")]
    return [
        world.name,
        f"{gone:.1%} ± {100 * margin:.1f}",
        *medians,
        f"{share('asked'):.0%}",
        f"{share('rechecked'):.0%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lives", type=int, default=500, help="For each world.")
    lives = range(parser.parse_args().lives)
    print(f"| {' | '.join(COLUMNS)} |\n|{'---|' * len(COLUMNS)}")
    for world in WORLDS:
        print(f"| {' | '.join(row(world, [live(world, seed) for seed in lives]))} |", flush=True)


if __name__ == "__main__":
    main()
