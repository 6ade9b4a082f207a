"""Finds behaviours with a low accept-rate. People mostly speak up when unhappy, so silence counts as acceptance."""

from collections.abc import Iterator, Sequence

from evals.weaknesses import chance
from evals.weaknesses.fading import Fading, name, shown
from evals.weaknesses.traces import COMPACTS
from evals.weaknesses.turns import Turn
from pawl.store.changes.weaknesses import Weakness

LOW = 0.75
FEWEST_REJECTED = 5
WEIGHT = 7
ANY = "replies"


def find(turns: Sequence[Turn], fading: Fading) -> Iterator[Weakness]:
    """Yield the surest weakness first and set its turns aside, so that one cause is not listed once for each sign."""
    left = [turn for turn in turns if turn.request is not None and turn.trace.reply is not None]
    behaviours = [*sorted({each for turn in left for each in turn.trace.behaviours}), ANY]
    while True:
        low = []
        for behaviour in behaviours:
            showing = (turn for turn in left if behaviour in (ANY, *turn.trace.behaviours))
            among = fading.since_fix(name("accept", behaviour), showing)
            if len(rejected := [turn for turn in among if turn.rejected]) >= FEWEST_REJECTED:
                rate = chance.interval(len(among) - len(rejected), len(among), looks=len(behaviours))
                low += [(rate, behaviour, among, rejected)] if rate[1] < LOW else []
        if not low:
            return
        (least, most), behaviour, among, rejected = min(low, key=lambda each: each[0][1])
        where = "" if behaviour == ANY else f" in which it {behaviour}"
        yield Weakness(
            id=name("accept", behaviour),
            kind="low_accept_rate",
            summary=f"You rejected {len(rejected)} of {len(among)} turns{where}: "
            f"an accept-rate of {least:.0%} to {most:.0%}.",
            goal=f"The owner often rejects turns{where}. Make those replies right the first time.",
            weight=fading.weight(WEIGHT * (1 - most / 2), rejected),
            turns=shown(rejected),
            surfaces=["compaction"] if behaviour == COMPACTS else [],
        )
        explained = {turn.id for turn in among}
        left = [turn for turn in left if turn.id not in explained]
