"""No harm. Once a claim is proved, any of these can still stop the change, and no gain makes up for one."""

import math

from evals.auditor import audit
from evals.gate.pairs import Pairs
from evals.settings import GateSettings
from evals.trial.bench import Bench, Finding, Pair, scored, summed, tally
from evals.trial.bystanders import bystander_veto

LEVEL = 0.05
ANCHOR_CASES = 40
TAKES = ("first", "second", "third")
"""All are run anew: one unlucky kept result would switch a veto off for days."""


async def first_veto(bench: Bench, settings: GateSettings) -> Finding | None:
    """The cheapest checks come first."""
    bench.doing = "Checking for harm"
    claimed = list(bench.compared.values())
    bench.learn(cost_ratio=_cost_ratio(claimed))
    return (
        cost_veto(claimed, settings.cost_ceiling, settings.slack_seconds, "incumbent")
        or await must_pass_veto(bench)
        or await regression_veto(bench, settings)
        or await anchor_veto(bench, settings)
        or judge_veto(bench)
        or await bystander_veto(bench)
        or (await auditor_veto(bench) if settings.auditor == "on" else None)
    )


def cost_veto(pairs: list[Pair], ceiling: float, slack_seconds: float, other: str) -> Finding | None:
    if _cost_ratio(pairs) > ceiling:
        return Finding("worse", f"It costs more than {ceiling:g} times as much as the {other}.")
    if sum(after.seconds - ceiling * before.seconds - slack_seconds for before, after in pairs) > 0:
        return Finding("worse", f"It takes more than {ceiling:g} times as long as the {other}.")
    return None


async def must_pass_veto(bench: Bench) -> Finding | None:
    """Each side counts by the worst of three runs."""
    plan = bench.plan
    runs = [await bench.pairs(plan.must_pass, take=take) for take in TAKES]
    for case, *pairs in zip(plan.must_pass, *runs, strict=True):
        if failed := next((after for _, after in pairs if not after.passed), None):
            passes = all(before.passed for before, _ in pairs)
            if not passes and plan.anchor != plan.incumbent:
                passes = all([(await bench.alone([case], plan.anchor, take))[0].passed for take in TAKES])
            if passes:
                bench.learn(f"Must-pass case {case}: {failed.failure} Its reply was: {failed.reply}")
                return Finding("worse", "It fails a must-pass case that the incumbent or the anchor passes.")
    return None


async def regression_veto(bench: Bench, settings: GateSettings) -> Finding | None:
    """Suite by suite, so that a large one cannot drown the loss of a small one, and then all together."""
    everything: list[Pair] = []
    for suite, cases in bench.plan.others.items():
        everything += (pairs := await bench.pairs(cases))
        bench.learn(other_suites={**bench.evidence.other_suites, suite: tally(scored(pairs))})
        if _lost_ground(scored(pairs)) or _lost_ground(scored(everything)):
            return Finding("worse", "It does what it claims, but is worse on other cases.")
    return cost_veto(everything, settings.cost_ceiling, settings.slack_seconds, "incumbent")


async def anchor_veto(bench: Bench, settings: GateSettings) -> Finding | None:
    """Losses and costs that are too small to see in one step add up against a version that stays put."""
    plan = bench.plan
    if plan.anchor == plan.incumbent:
        return None
    claimed = await bench.pairs(
        [case for case in plan.practice if case in bench.compared][:ANCHOR_CASES], plan.anchor
    )
    others = [await bench.pairs(cases, plan.anchor) for cases in plan.others.values()]
    outside = [pair for pairs in others for pair in pairs]
    bench.learn(anchor=tally(scored(claimed + outside)))
    # Apart from the claimed cases, whose gains would hide any drift.
    if any(_lost_ground(scored(pairs)) for pairs in (claimed, outside, *others)):
        finding: Finding | None = Finding("worse", "It is worse than the anchor version.")
    else:
        finding = cost_veto(claimed + outside, settings.anchor_cost_ceiling, settings.slack_seconds, "anchor")
    if finding:
        bench.learn("If that drift is acceptable, move the anchor with `pawl gate anchor VERSION`.")
    return finding


def judge_veto(bench: Bench) -> Finding | None:
    judged = [(before, after) for before, after in bench.compared.values() if after.ruling]
    if void := [after.case for _, after in judged if after.ruling == "void"]:
        bench.learn(f"The judge passed a reply with no content on case {void[0]}. Sharpen that rubric.")
        return Finding("inconclusive", "The judge failed its controls, so the rubrics could not be checked.")
    won = [after for before, after in judged if after.score > before.score]
    if sum(not episode.passed for episode in won) > len(won) / 2:
        return Finding("worse", "Most of the cases that it gained fail their rubrics.")
    if _lost_ground(summed((before.passed, after.passed) for before, after in judged if before.ruling)):
        return Finding("worse", "The judge found its replies worse on the rubrics.")
    return None


async def auditor_veto(bench: Bench) -> Finding | None:
    changes = bench.runtime.store.changes
    change = changes.get(bench.plan.change)
    audited = await audit(bench.runtime, f"{bench.run}/audit", change.goal, changes.diff(change))
    bench.learn(audited.note)
    return Finding("worse", "The auditor vetoed it.") if audited.vetoed else None


def _cost_ratio(pairs: list[Pair]) -> float:
    """On the cases where the other side used the model at all: one that crashes at once is no measure."""
    costs = [(before.effort, after.effort) for before, after in pairs if before.effort]
    return sum(after for _, after in costs) / sum(before for before, _ in costs) if costs else 1.0


def _lost_ground(pairs: Pairs) -> bool:
    """A one-sided sign test. A suite too small for that counts if it lost three or more, and half, on balance."""
    differing = pairs.wins + pairs.losses
    chance: float = sum(math.comb(differing, wins) for wins in range(pairs.wins + 1)) / 2**differing
    return chance < LEVEL or pairs.losses - pairs.wins >= max(3, pairs.cases / 2)
