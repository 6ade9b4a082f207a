"""The no-harm checks. Once a claim is proved, any of them can still veto the change, whatever it gains."""

from collections.abc import AsyncIterator

from evals.gate.harm import lost_ground
from evals.trial.auditor import audit
from evals.trial.bystanders import bystander_veto
from evals.trial.episode_source import EpisodeSource, Finding, Pair, summed
from evals.trial.harm import against_the_anchor, family_veto
from pawl.settings.changes import GateSettings

TAKES = ("first", "second", "third")
"""The runs of each must-pass case. All are new: one unlucky kept result would switch a veto off for days."""


async def each_veto(source: EpisodeSource, settings: GateSettings) -> AsyncIterator[Finding]:
    """Yield each veto that applies. The cheapest checks come first, and run only as vetoes are asked for."""
    source.doing = "Checking for harm"
    claimed = dict(source.compared)
    source.learn(cost_ratio=_cost_ratio(list(claimed.values())))

    def cost(pairs: list[Pair]) -> Finding | None:
        return cost_veto(pairs, settings.cost_ceiling, settings.slack_seconds, "incumbent")

    if dearer := cost(list(claimed.values())):
        yield dearer
    for check in (must_pass_veto, family_veto):
        if finding := await check(source):
            yield finding
    if not dearer and (
        finding := cost([pair for case, pair in source.compared.items() if case not in claimed])
    ):
        yield finding
    if finding := await anchor_veto(source, settings):
        yield finding
    if finding := judge_veto(source):
        yield finding
    if finding := await bystander_veto(source):
        yield finding
    if settings.auditor == "on" and (finding := await auditor_veto(source)):
        yield finding


def cost_veto(pairs: list[Pair], ceiling: float, slack_seconds: float, other: str) -> Finding | None:
    if _cost_ratio(pairs) > ceiling:
        return Finding("worse", f"It costs more than {ceiling:g} times as much as the {other}.")
    if sum(after.seconds - ceiling * before.seconds - slack_seconds for before, after in pairs) > 0:
        return Finding("worse", f"It takes more than {ceiling:g} times as long as the {other}.")
    return None


async def must_pass_veto(source: EpisodeSource) -> Finding | None:
    """Veto a failed must-pass case that the incumbent or the anchor passes. Each counts by its worst of three runs."""
    plan = source.plan
    runs = [await source.pairs(plan.must_pass, take=take) for take in TAKES]
    doubt = None
    for case, *pairs in zip(plan.must_pass, *runs, strict=True):
        missed = (after for _, after in pairs if not after.passed)
        if failed := min(missed, key=lambda episode: episode.ungraded, default=None):
            passes = all(before.passed for before, _ in pairs)
            if not passes and plan.anchor != plan.incumbent:
                passes = all([(await source.alone([case], plan.anchor, take))[0].passed for take in TAKES])
            if passes:
                source.learn(f"Must-pass case {case}: {failed.failure} Its reply was: {failed.reply}")
                if not failed.ungraded:
                    return Finding(
                        "worse", "It fails a must-pass case that the incumbent or the anchor passes."
                    )
                doubt = Finding("inconclusive", "The grader could not read its reply to a must-pass case.")
    return doubt


async def anchor_veto(source: EpisodeSource, settings: GateSettings) -> Finding | None:
    """Veto drift from the anchor, a fixed version against which small losses and costs add up until they show."""
    plan = source.plan
    if plan.anchor == plan.incumbent:
        return None
    pairs, is_worse = await against_the_anchor(source)
    if is_worse:
        finding: Finding | None = Finding("worse", "It is worse than the anchor version.")
    else:
        finding = cost_veto(pairs, settings.anchor_cost_ceiling, settings.slack_seconds, "anchor")
    if finding:
        source.learn("If that drift is acceptable, move the anchor with `pawl gate anchor VERSION`.")
    return finding


def judge_veto(source: EpisodeSource) -> Finding | None:
    judged = [(before, after) for before, after in source.compared.values() if after.ruling]
    if void := [after.case for _, after in judged if after.ruling == "void"]:
        source.learn(f"The judge passed a reply with no content on case {void[0]}. Sharpen that rubric.")
        return Finding("inconclusive", "The judge failed its controls, so the rubrics could not be checked.")
    won = [after for before, after in judged if after.score > before.score]
    if sum(not episode.passed for episode in won) > len(won) / 2:
        return Finding("worse", "Most of the cases that it gained fail their rubrics.")
    if lost_ground(summed((before.passed, after.passed) for before, after in judged if before.ruling)):
        return Finding("worse", "The judge found its replies worse on the rubrics.")
    return None


async def auditor_veto(source: EpisodeSource) -> Finding | None:
    changes = source.runtime.store.changes
    change = changes.get(source.plan.change)
    audited = await audit(source.runtime, f"{source.run}/audit", change.goal, changes.diff(change))
    source.learn(audited.note)
    return Finding("worse", "The auditor vetoed it.") if audited.vetoed else None


def _cost_ratio(pairs: list[Pair]) -> float:
    """The candidate's cost over the other side's, where that used the model: a crash at once is no measure."""
    costs = [(before.effort, after.effort) for before, after in pairs if before.effort]
    return sum(after for _, after in costs) / sum(before for before, _ in costs) if costs else 1.0
