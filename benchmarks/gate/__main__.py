"""python -m benchmarks.gate: print each rule's figures in each world, as rows of a Markdown table."""

import argparse
from pathlib import Path

from benchmarks.gate.lives import Summary, summarise
from benchmarks.gate.rules import RULES
from benchmarks.gate.worlds import WORLDS

# Seeds below this one are for tuning, so that the published figures come from lives that were not tuned on.
FIRST_SEED = 1_000_000
# Every rule runs in the first two worlds. Elsewhere the gate is set beside the peer that costs about as much.
EVERY_RULE_IN = ("standard", "no good proposals")
MAIN_RULES = ("Pawl", "Pawl, thorough", "GEPA")
WITHOUT_FAMILIES = "Pawl, without families"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.gate",
        description="Simulate agent lives under the gate and under published adoption rules.",
        epilog='Example: python -m benchmarks.gate --lives 50 --world "very noisy" --rule Pawl --rule GEPA',
    )
    parser.add_argument("--lives", type=int, default=400, help="lives per world and rule (default 400)")
    parser.add_argument("--seed", type=int, default=FIRST_SEED, help="the first life's seed")
    parser.add_argument("--world", action="append", choices=WORLDS, help="repeatable (default: all)")
    parser.add_argument("--rule", action="append", choices=RULES, help="repeatable")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the standard world to this file")
    args = parser.parse_args()
    worlds = args.world or list(WORLDS)
    if args.lives < 2 or args.seed < 0:
        parser.error("--lives must be at least 2 and --seed at least 0")
    if args.plot and "standard" not in worlds:
        parser.error("--plot draws the standard world; add --world standard")

    print("| World | Rule | False adoptions | Lives with one | True gain, points | Episodes |")
    print("|---|---|--:|--:|--:|--:|")
    for world in worlds:
        summaries = {}
        for rule in args.rule or _rules_for(world):
            summaries[rule] = summarise(WORLDS[world], rule, range(args.seed, args.seed + args.lives))
            print(_row(world, rule, summaries[rule]), flush=True)
        if args.plot and world == "standard":
            from benchmarks.gate.plot import draw  # Only the plot needs matplotlib.

            draw(summaries, args.lives, args.plot)


def _rules_for(world: str) -> list[str]:
    rules = [rule for rule in (RULES if world in EVERY_RULE_IN else MAIN_RULES) if rule != WITHOUT_FAMILIES]
    return [*rules, WITHOUT_FAMILIES] if WORLDS[world].families > 1 else rules


def _row(world: str, rule: str, summary: Summary) -> str:
    return (
        f"| {world} | {rule} | {summary.false_share:.1%} | {summary.lives_with_false:.1%} "
        f"| {summary.gain_points:+.1f} ± {summary.gain_error_points:.1f} | {summary.episodes:,.0f} |"
    )


if __name__ == "__main__":
    main()
