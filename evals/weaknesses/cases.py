"""Finds weaknesses in failing practice cases, and what sets their traces apart from those that pass."""

from collections.abc import Iterable, Iterator

from evals.weaknesses import chance
from evals.weaknesses.fading import MOST_SHOWN
from evals.weaknesses.practice import Family
from evals.weaknesses.traces import NO_TOOL
from pawl.store.changes.weaknesses import Surface, Weakness
from pawl.store.memory.rules import Rule, quoted

WEIGHT, WEIGHT_WITH_A_DIFFERENCE = 5, 7


def find(families: Iterable[Family]) -> Iterator[Weakness]:
    """One weakness for each family with failures. It is a `trace_difference` if the traces show why it fails."""
    for family in families:
        results = family.standing(weakness := family.id("cases"))
        if not (failed := [each for each in results if each.failed]):
            continue
        why = _difference(family)
        share = len(failed) / (len(results) + 2)  # Two failures in two are less sure than twenty in twenty.
        summary = f"It fails {len(failed)} of {len(results)} practice cases of {family.title}"
        goal = f"Stop getting this kind of request wrong: those of {family.title}."
        surfaces: list[Surface] = ["note", "skill"] if why and why.startswith(("calls", NO_TOOL)) else []
        if rule := _rule_of(family):
            surfaces = surfaces or ["examples", "note", "hook"]  # Most rules are on how to reply.
            summary = f"It breaks rule {rule.id}, or leaves the task undone, in {len(failed)} of {len(results)} tests"
            goal = f"Keep this rule of the owner's wherever it applies, and still do what is asked: {quoted(rule)}."
        yield Weakness(
            id=weakness,
            kind="trace_difference" if why else "failing_cases",
            summary=summary + (f"; it {why}." if why else "."),
            goal=goal + (f" It {why}." if why else ""),
            weight=max(
                0.01,
                round((WEIGHT_WITH_A_DIFFERENCE if why else WEIGHT) * share * family.freshness(failed), 2),
            ),
            cases=[each.case for each in failed[:MOST_SHOWN]],
            suites=[family.suite],
            tags=family.tags,
            surfaces=surfaces,
        )


def _rule_of(family: Family) -> Rule | None:
    tested = family.store.rule_families.by_suite().get(family.suite)
    return family.store.rules.get(tested.rule) if tested else None


def _difference(family: Family) -> str | None:
    """The behaviour that best tells failing from passing traces, by Fisher's test over all that were looked at."""
    newest = family.results[0]
    if len({each.failed for each in newest.values()}) < 2:
        return None
    failing, passing = (
        [trace.behaviours for case, trace in family.traces.items() if newest[case].failed == fails]
        for fails in (True, False)
    )
    tested = []
    for behaviour in frozenset().union(*failing, *passing):
        bad, good = (sum(behaviour in each for each in side) for side in (failing, passing))
        odds = min(
            chance.fisher(bad, len(failing), good, len(passing)),
            chance.fisher(good, len(passing), bad, len(failing)),
        )
        # Of two that tell them apart equally well, the one that names a tool says more.
        tested.append((odds, not behaviour.startswith("calls"), behaviour, bad, good))
    odds, _, behaviour, bad, good = min(tested, default=(1.0, False, "", 0, 0))
    if 2 * odds * len(tested) >= chance.LEVEL or not tested:
        return None
    return f"{behaviour} in {good} of {len(passing)} that pass and {bad} of {len(failing)} that fail"
