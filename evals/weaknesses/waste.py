"""Finds wasted work: repeated or failing tool calls, and rising cost. A long turn is not waste by itself."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from evals.weaknesses import chance
from evals.weaknesses.fading import MOST_SHOWN, Fading, name, shown
from evals.weaknesses.failures import TIMES
from evals.weaknesses.practice import Family
from evals.weaknesses.traces import Trace
from evals.weaknesses.turns import Turn
from pawl.store.changes.weaknesses import Weakness

WEIGHT = 2.5
FEWEST_WASTED_CALLS = 3
DEARER = 1.5


def _wasted(calls: int, trace: Trace) -> bool:
    return trace.reply is not None and calls >= max(FEWEST_WASTED_CALLS, len(trace.calls) / 2)


HABITS: dict[str, Callable[[Trace], bool]] = {
    "repeats tool calls whose results it has already": lambda trace: _wasted(trace.repeats, trace),
    "spends most of its rounds on tool calls that fail": lambda trace: (
        not _wasted(trace.repeats, trace) and _wasted(sum(bool(call.error) for call in trace.calls), trace)
    ),
}


def in_turns(turns: Sequence[Turn], fading: Fading) -> Iterator[Weakness]:
    for habit, shows in HABITS.items():
        weakness = name("waste", habit)
        if len(found := [turn for turn in fading.since_fix(weakness, turns) if shows(turn.trace)]) >= TIMES:
            share = sum(turn.served.effort for turn in found) / max(
                1, sum(turn.served.effort for turn in turns)
            )
            yield Weakness(
                id=weakness,
                kind="waste",
                summary=f"In {len(found)} turns it {habit}; they cost {share:.0%} of all recent turns.",
                goal=f"Give the same answers with less work. The agent {habit}.",
                claim="cheaper",
                weight=fading.weight(WEIGHT * (1 + share), found),
                turns=shown(found),
                surfaces=["note", "loop"],
            )


def in_practice(families: Iterable[Family]) -> Iterator[Weakness]:
    for family in families:
        weakness, newest = family.id("waste"), family.results[0]
        version = next(iter(newest.values())).version
        if family.fading.is_fixed(weakness, version):
            continue
        if found := _habit(family) or _creep(family, weakness):
            what, cases = found
            yield Weakness(
                id=weakness,
                kind="waste",
                summary=f"On {len(cases)} practice cases of {family.title} it {what}.",
                goal=f"Give the same answers with less work. On requests of {family.title} the agent {what}.",
                claim="cheaper",
                weight=round(
                    WEIGHT * len(cases) / (len(cases) + 2) * family.freshness([newest[cases[0]]]), 2
                ),
                cases=cases[:MOST_SHOWN],
                suites=[family.suite],
                tags=family.tags,
                surfaces=["note", "loop"],
            )


def _habit(family: Family) -> tuple[str, list[str]] | None:
    """A wasteful habit, and the passing cases that show it. A case that fails has a greater fault."""
    for habit, shows in HABITS.items():
        found = [
            case for case, trace in family.traces.items() if family.results[0][case].passed and shows(trace)
        ]
        if len(found) >= TIMES:
            return habit, found
    return None


def _creep(family: Family, weakness: str) -> tuple[str, list[str]] | None:
    """A rise in cost, and its cases, if an older version did as well on the same cases for much less."""
    newest = family.results[0]
    for older in family.results[:0:-1]:
        pairs = [(older[case], newest[case]) for case in sorted(older.keys() & newest.keys())]
        if not pairs or family.fading.is_fixed(weakness, pairs[0][0].version):
            continue
        before, after = (sum(pair[side].effort for pair in pairs) for side in (0, 1))
        dearer = [new.case for old, new in pairs if new.effort > old.effort]
        if (
            0 < DEARER * before <= after
            and sum(new.score - old.score for old, new in pairs) <= 0
            and chance.sign_test(len(dearer), len(pairs)) < chance.LEVEL
        ):
            return (
                f"takes {after / before:.1f} times the tokens of an older version, and does no better",
                dearer,
            )
    return None
