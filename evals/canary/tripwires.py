"""Sequential tests on a watch's ratings, cost and faults. Pure arithmetic, valid when checked after every turn."""

import math
import statistics
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from pawl.store.changes.traffic import Served

ACCEPT_THRESHOLD = 25
COST_THRESHOLD = 200
"""An equal version ever reaches a threshold with a chance of at most one over it: 4% and 0.5%."""

# The bets are those that gain fastest if the accept-rate has fallen from 80% to 50%, or if nine turns in ten
# are over the cost ceiling. They are valid whatever is true.
REJECTED, ACCEPTED = 0.5 / 0.2, 0.5 / 0.8
DEAR, CHEAP = 0.9 / 0.5, 0.1 / 0.5

USUAL_FAULT_RATE = 0.02
"""The fault rate that any version is allowed, since a model may run into a ceiling by chance."""
EXTRA_FAULT_RATE = 0.25
"""The share of otherwise sound turns whose crashing the fault alarm is tuned to notice."""
FAULT_ALARM = 7.5
"""The log-likelihood ratio that trips the alarm: three crashes in a row, at the usual rate."""
MOST_FAULTS_EXCUSED = 0.1
"""The highest fault rate that counts as usual, however often the control fails."""
EARLY_TURNS = 20
"""Among a version's first turns, three crashes in a row are too many whatever the control does."""

# A sound tool reports errors too, as for a missing file. One that has worked may fail more often.
TOOL_FAILURES_FROM_THE_START, TOOL_FAILURES_IN_A_ROW = 3, 6

DOUBT = 8
"""How much likelier the turns of a probation must be under harm than under the past, to earn a recheck."""


@dataclass(frozen=True)
class Unit:
    """What was randomised: one turn, or all the turns of one conversation."""

    watched: bool
    share: float
    turns: list[Served]


def units(drawn: Iterable[Served], version: str, *, by_conversation: bool) -> list[Unit]:
    found: dict[str | int, Unit] = {}
    for turn in drawn:
        assert turn.share is not None
        key = turn.conversation if by_conversation else turn.number
        found.setdefault(key, Unit(turn.version == version, turn.share, [])).turns.append(turn)
    return list(found.values())


def accept_evidence(drawn: Sequence[Unit]) -> float:
    """An e-value that the watched version is rejected more often than the control."""

    def odds(unit: Unit) -> float:
        said = [
            REJECTED if not turn.accepted else ACCEPTED for turn in unit.turns if turn.accepted is not None
        ]
        # The turns of one conversation share a mood and a topic, so n of them count as about the root of n.
        return math.exp(sum(map(math.log, said)) / math.sqrt(len(said))) if said else 1

    return _wealth((unit, odds(unit)) for unit in drawn)


def cost_evidence(drawn: Sequence[Unit], ceiling: float) -> float:
    """An e-value that the watched version typically costs more than `ceiling` times the control."""

    def cost(unit: Unit) -> float:
        return sum(turn.effort for turn in unit.turns) / len(unit.turns) / (ceiling if unit.watched else 1)

    if not (usual := [cost(unit) for unit in drawn if not unit.watched]):
        return 1
    median = statistics.median(usual)
    return _wealth((unit, DEAR if cost(unit) > median else CHEAP) for unit in drawn)


def _wealth(bets: Iterable[tuple[Unit, float]]) -> float:
    """Bet, at each unit's odds, that it was the watched version that served it.

    If the versions are alike, how a unit went says nothing about the draw, so each factor has mean 1. That
    rests on the draw alone: moods, busy weeks and a change of model fall on both versions.
    """
    total = sum(
        math.log((odds if unit.watched else 1) / (unit.share * odds + 1 - unit.share)) for unit, odds in bets
    )
    return math.exp(min(total, 100))


def fault_alarm(own: Sequence[Served], control: Sequence[Served]) -> float:
    """A CUSUM of the version's own crashes and ceilings, as a share of the level that trips it."""
    if "xxx" in "".join("x" if turn.own_fault else "." for turn in own[:EARLY_TURNS]):
        return 1
    seen = sum(turn.fault is not None for turn in control)
    usual = min(max(USUAL_FAULT_RATE, (seen + math.sqrt(seen)) / max(1, len(control))), MOST_FAULTS_EXCUSED)
    up, down = math.log1p(EXTRA_FAULT_RATE * (1 - usual) / usual), math.log1p(-EXTRA_FAULT_RATE)
    level = up  # A version that has yet to answer anything starts one crash down.
    for turn in own:
        if (level := max(0.0, level + (up if turn.own_fault else down))) >= FAULT_ALARM:
            return 1
    return level / FAULT_ALARM


def failing_tool(own: Sequence[Served], changed: Iterable[str]) -> str | None:
    """A changed tool that is left in error by each of the last turns that use it. The loop survives those."""
    for name in changed:
        worked = [turn.tools[name] for turn in own if name in turn.tools]
        if len(worked) >= TOOL_FAILURES_FROM_THE_START and not any(worked[-TOOL_FAILURES_IN_A_ROW:]):
            return name
    return None


def doubts(
    own: Sequence[Served], past: Sequence[Served], ceiling: float, unrelated: Collection[int]
) -> str | None:
    """What looks worse than it did in the past. The past is no control, so this only ever starts a recheck."""
    # As if one of ten more turns had been rejected, so that a short past does not promise perfection.
    usual = (sum(turn.accepted is False for turn in past) + 1) / (len(past) + 10)
    related = [turn for turn in own if turn.number not in unrelated]
    rejected = sum(turn.accepted is False for turn in related)
    if rejected * math.log(REJECTED) - (REJECTED - 1) * min(usual, 0.25) * len(related) >= math.log(DOUBT):
        return f"{rejected} of the {len(related)} replies that it had a part in were rejected, which is more than usual"
    if past:
        limit = ceiling * statistics.median(turn.effort for turn in past)
        # Of all the turns: those that use a tool cost more than the usual turn, however good the tool is.
        dear = sum(turn.effort > limit for turn in related)
        if dear * math.log(DEAR) + (len(own) - dear) * math.log(CHEAP) >= math.log(DOUBT):
            return f"its turns cost more than {ceiling:g} times the usual"
    return None
