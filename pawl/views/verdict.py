"""A change's verdict in one sentence, for somebody who is no statistician. It claims no more than was shown."""

from typing import Literal, NamedTuple

from evals.trial.margins import MARGINS
from pawl.base.wording import counted
from pawl.store.changes.change import Change
from pawl.store.changes.evidence import Evidence, Tally
from pawl.store.changes.states import OPEN

Finding = Literal["pending", "better", "cheaper", "not_much_worse", "unproven", "worse", "vetoed", "untested"]

_DROPPED = {"rejected": "was rejected", "cancelled": "was cancelled", "failed": "failed at a later step"}


class Verdict(NamedTuple):
    finding: Finding
    sentence: str


def verdict(change: Change) -> Verdict:
    finding, clause = _found(change, change.evidence or Evidence(model=""))
    if change.state == "rolled_back":
        proved = change.verdict == "better" and finding != "unproven"
        tested = "passed its test" if proved else "was never proved"
        return Verdict(
            finding, f"It {tested}, and has since been rolled back, so the agent no longer uses it."
        )
    if change.state == "adopted" and change.verdict == "inconclusive":
        return Verdict(finding, f"You adopted it, although {clause}.")
    if change.passed and not change.own_source and change.state in _DROPPED:
        # What stopped it, such as crashes in shadow, may well outweigh its test.
        tested = "was never proved" if finding == "unproven" else "passed its test"
        return Verdict(
            finding, f"It {tested}, and then {_DROPPED[change.state]}, so the agent does not use it."
        )
    return Verdict(finding, f"{clause[0].upper()}{clause[1:]}.")


def _found(change: Change, evidence: Evidence) -> tuple[Finding, str]:
    sealed = evidence.sealed if evidence.sealed and evidence.sealed.cases else None
    practice = evidence.practice if evidence.practice and evidence.practice.cases else None
    if change.own_source:
        return (
            "untested",
            "it edits Pawl's own source, so it is for you to review and is never tried on cases",
        )
    if change.verdict is None:
        if change.state in OPEN:
            return "pending", "there is no verdict yet, as its test is not over"
        return "untested", "it ended before a test could show whether it is better"
    if change.verdict == "checked" or change.is_owner_install:
        return (
            "unproven",
            "you asked for it and it only had to run, so nothing shows that it helps or does no harm",
        )
    if change.verdict == "better":
        return _proved(change, evidence, sealed)
    if evidence.threshold and evidence.e_value >= evidence.threshold and evidence.cost_ratio is not None:
        return "vetoed", "it did what it claimed on unseen cases, but did not clear the checks against harm"
    score = (
        _score(sealed, "that it had never seen")
        if sealed
        else practice and _score(practice, "that it could practise on")
    )
    if change.verdict == "worse":
        seen = sealed or practice
        if seen and seen.losses > seen.wins:
            return "worse", f"it is worse than the version before: {score}"
        return "vetoed", "it did not clear the checks against harm"
    if change.claim != "better":
        claim = "cheaper and about as good" if change.claim == "cheaper" else "about as good as before"
        return "unproven", f"it was not shown to be {claim}{f': {score}' if score else ''}"
    if (seen := sealed or practice) and seen.wins > seen.losses:
        why = "which is too little to rule out luck" if sealed else "but only unseen cases count as proof"
        return "unproven", f"it was not shown to be better: {score}, {why}"
    return "unproven", f"it was not shown to be better{f': {score}' if score else ''}"


def _proved(change: Change, evidence: Evidence, sealed: Tally | None) -> tuple[Finding, str]:
    if change.claim == "better":
        named = f"from “{change.suites[0]}” " if len(change.suites) == 1 else ""
        score = (
            f": {_score(sealed, f'{named}that it had never seen')}, which is very unlikely to be luck"
            if sealed
            else ""
        )
        return "better", f"it is better than the version before{score}"
    bound = f"it very likely gets no more than {MARGINS[change.claim] * 100:.0f} extra cases in 100 wrong"
    if change.claim == "requested":
        asked = "it follows a remark of yours" if change.to_confirm else "you asked for it"
        return "not_much_worse", f"{asked}, and it was not shown to be better, only that {bound}"
    ratio = evidence.cost_ratio
    saving = f" by about {1 - ratio:.0%}" if ratio is not None and ratio < 0.995 else ""
    return "cheaper", f"it is cheaper{saving} and was not shown to be better, but {bound}"


def _score(tally: Tally, which: str) -> str:
    cases = counted(tally.cases, "case")
    return f"on {cases} {which}, it won {tally.wins or 'none'} and lost {tally.losses or 'none'}"
