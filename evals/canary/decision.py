"""Decides from live turns whether a watch passes, trips or goes on. Pure, so the benchmark runs the same rules."""

import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from evals.canary import tripwires
from pawl.store.changes.traffic import Served
from pawl.store.changes.watches import Arm, Outcome, Reading, Watch

MAX_TURNS = 2000
"""Turns of all versions together. A watch that has seen so many and still cannot tell will not learn more."""
PAST_TURNS = 200
TURNS_TO_STEP_UP = 2
FEWEST_CONVERSATIONS = 3
CLEARS_A_DOUBT = 0.25
"""A canary passes unless the evidence leans against it. A recheck has to see the evidence fall by this factor."""
CALM = 0.5
"""A version does not pass while its fault alarm stands higher than this."""


@dataclass(frozen=True)
class Decision:
    reading: Reading
    share: float
    outcome: Outcome | None = None
    why: str = ""
    doubt: str | None = None
    """Why a probation needs a recheck, if it does."""


def decide(
    watch: Watch,
    turns: Sequence[Served],
    past: Sequence[Served],
    changed_tools: Sequence[str],
    now: datetime,
    unrelated: Collection[int] = (),
) -> Decision:
    """Judge a watch by the `turns` served since it opened, and the `past` ones served without the change.

    The turns whose numbers are in `unrelated` raise no doubt.
    """
    on_probation, terms = watch.kind == "probation", watch.terms
    ended = [turn for turn in turns if turn.ended and (on_probation or turn.watch == watch.id)]
    own = [turn for turn in ended if turn.version == watch.version]
    control = [turn for turn in ended if turn.version == watch.control]
    by_conversation = terms.unit == "conversation"
    drawn = [] if on_probation else tripwires.units(ended, watch.version, by_conversation=by_conversation)
    reading = Reading(
        version=_arm(own),
        control=_arm(past if on_probation else control),
        accept_evidence=watch.carried * tripwires.accept_evidence(drawn),
        cost_evidence=tripwires.cost_evidence(drawn, terms.cost_ceiling),
    )
    sound = sum(turn.fault is None for turn in own)
    share = terms.share if watch.kind == "canary" and sound >= TURNS_TO_STEP_UP else watch.share
    going = Decision(reading, share)

    alarm = tripwires.fault_alarm(own, [*past, *control])
    if why := _tripped(watch, reading, own, alarm, changed_tools):
        return replace(going, outcome="tripped", why=why)
    if on_probation:
        undoubted = [turn for turn in own if turn.number > watch.doubts_since]
        if not watch.kept and (doubt := tripwires.doubts(undoubted, past, terms.cost_ceiling, unrelated)):
            return replace(going, doubt=doubt)
        term = len(own)
        if term >= terms.probation_turns or (now >= watch.deadline and term >= terms.min_turns):
            return replace(going, outcome="passed", why=f"It held through {term} live turns.")
        return going

    enough = len(own) >= terms.min_turns
    if by_conversation:
        enough = enough and sum(unit.watched for unit in drawn) >= FEWEST_CONVERSATIONS
    clear = 1 if watch.kind == "canary" else CLEARS_A_DOUBT * watch.carried
    if enough and alarm < CALM and reading.accept_evidence <= clear and reading.cost_evidence <= 1:
        return replace(going, outcome="passed", why=f"It served {len(own)} live turns and tripped nothing.")
    # No owner is asked at the end of a recheck, so it has twice the time while the evidence leans to harm.
    halfway = watch.kind == "recheck" and now - watch.opened_at >= watch.deadline - now
    if (
        now >= watch.deadline
        or len(turns) >= MAX_TURNS
        or (halfway and reading.accept_evidence <= watch.carried)
    ):
        if own and all(turn.own_fault for turn in own):
            return replace(going, outcome="tripped", why=_failures(own))
        lack = "did not settle the matter" if enough else "were too few to tell"
        return replace(going, outcome="short", why=f"Its {len(own)} live turns {lack}.")
    return going


def _tripped(
    watch: Watch, reading: Reading, own: Sequence[Served], alarm: float, changed_tools: Sequence[str]
) -> str | None:
    ours, theirs = reading.version, reading.control
    if alarm >= 1:
        return _failures(own)
    if name := tripwires.failing_tool(own, changed_tools):
        return f"Its tool {name} ended in an error in each of the last live turns that used it."
    # A long run of draws for the control is evidence of a kind, and no ground to accuse a version.
    if own and reading.accept_evidence >= tripwires.ACCEPT_THRESHOLD:
        return (
            f"Its replies were rejected more often: {ours.rejected} of {ours.turns}, against "
            f"{theirs.rejected} of {theirs.turns} without it over the same period."
        )
    is_dear = ours.median_tokens > watch.terms.cost_ceiling * theirs.median_tokens
    if is_dear and reading.cost_evidence >= tripwires.COST_THRESHOLD:
        return (
            f"Its turns cost more than {watch.terms.cost_ceiling:g} times those without it: "
            f"typically {ours.median_tokens:,.0f} weighted tokens against {theirs.median_tokens:,.0f}."
        )
    return None


def _failures(own: Sequence[Served]) -> str:
    faults = [turn.fault for turn in own if turn.own_fault]
    return f"It failed {len(faults)} of its {len(own)} live turns. {faults[-1]}"


def _arm(turns: Sequence[Served]) -> Arm:
    if not turns:
        return Arm()
    return Arm(
        turns=len(turns),
        rated=sum(turn.rating is not None for turn in turns),
        rejected=sum(turn.accepted is False for turn in turns),
        faults=sum(turn.fault is not None for turn in turns),
        median_tokens=statistics.median(turn.effort for turn in turns),
        median_seconds=statistics.median(turn.seconds for turn in turns),
    )
