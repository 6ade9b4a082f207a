"""What the owner has taught the agent, and what has come of it. Every figure is a count of what is on record."""

from datetime import datetime

from pydantic import Field

from pawl.store.changes.change import Change
from pawl.store.memory.restatements import restatements
from pawl.store.memory.wordings import plain
from pawl.store.store import Store
from pawl.store.versions import skills
from pawl.views import View, changes, complaints, memory

NOTICEABLE = 0.05
"""A smaller difference in cost counts as none."""


class Keeping(View):
    """The newest measurement of each rule that has one, added up."""

    rules: int
    cases: int
    kept: int


class Repeats(View):
    corrections: int = Field(description=f"The newest {complaints.RECENT} at most.")
    repeated: int


class Saving(View):
    change: changes.ChangeSummary
    share: float = Field(description="Of the cost of a case, in its trial.")


class Saved(View):
    """By the trials of the changes that are in force."""

    cases: int = Field(description="The sealed cases on which they were proved better.")
    mistakes: int = Field(description="Their wins there, less their losses.")
    cheaper: list[Saving] = Field(description="The largest saving first.")
    dearer: int
    spent_usd: float = Field(description="On all changes, tests and reading for rules, ever.")


class Teaching(View):
    rules: list[memory.Rule] = Field(description="Those in force: the least kept first, then the newest.")
    offered: int
    skills: int
    fixes: int = Field(description="Changes in force that were proved better or cheaper.")
    keeping: Keeping
    repeats: Repeats
    saved: Saved


def teaching(store: Store) -> Teaching:
    known, adopted = memory.rules(store, everything=True), store.changes.all("adopted")
    rules = [each for each in reversed(known) if each.state == "kept"]
    last = [each.measurements[-1] for each in rules if each.measurements]
    return Teaching(
        rules=sorted(rules, key=lambda each: 2 if each.kept_rate is None else each.kept_rate),
        offered=sum(each.state == "offered" for each in known),
        skills=len(skills.names(store.versions.tree(store.incumbent()))),
        fixes=sum(each.verdict == "better" and each.claim != "requested" for each in adopted),
        keeping=Keeping(
            rules=len(last), cases=sum(each.cases for each in last), kept=sum(each.kept for each in last)
        ),
        repeats=repeats(store),
        saved=_saved(store, adopted),
    )


def repeats(store: Store) -> Repeats:
    """Count the corrections, and those that the owner had to repeat.

    One is repeated if it gives a rule again, has an earlier one's words, or is about the same request or about the
    reply to that correction. No model is asked, so the same point in other words is missed.
    """
    said = complaints.newest(store, complaints.RECENT)
    again = restatements(store.db).all()
    found: dict[str, tuple[datetime, bool]] = {turn: (each.at, True) for turn, each in again.items()}
    for rule in store.rules.all():
        if rule.source and rule.state in ("kept", "replaced"):
            found.setdefault(rule.source.turn, (rule.said_at, False))
    earlier, follow_ups = set[tuple[str, str]](), set[str]()
    for turn, correction in reversed(said.items()):
        if correction.remark and (event := correction.said_in):
            marks = {("words", plain(correction.remark)), ("request", plain(store.turns.message(turn).text))}
            # A rating is known by the turn that it rates, and a message by its own.
            key = event.id if event.payload.kind == "message_received" else turn
            found[key] = event.at, key in again or turn in follow_ups or not earlier.isdisjoint(marks)
            earlier |= marks
            follow_ups.add(event.id)
    counted = sorted(found.values())[-complaints.RECENT :]
    if (
        len(said) == complaints.RECENT
    ):  # Older complaints were not read, so older rules must not count either.
        since = store.turns.received(next(reversed(said)))[0].at
        counted = [each for each in counted if each[0] >= since]
    return Repeats(corrections=len(counted), repeated=sum(repeated for _, repeated in counted))


def _saved(store: Store, adopted: list[Change]) -> Saved:
    proved = [(each, each.evidence) for each in adopted if each.verdict == "better" and each.evidence]
    sealed = [evidence.sealed for each, evidence in proved if each.claim == "better" and evidence.sealed]
    shares = [
        (1 - found.cost_ratio, each) for each in adopted if (found := each.evidence) and found.cost_ratio
    ]
    spent = store.spend.by("purpose")
    return Saved(
        cases=sum(each.cases for each in sealed),
        mistakes=sum(each.wins - each.losses for each in sealed),
        cheaper=[
            Saving(change=changes.ChangeSummary.of(each), share=share)
            for share, each in sorted(shares, key=lambda pair: -pair[0])
            if share >= NOTICEABLE
        ],
        dearer=sum(share <= -NOTICEABLE for share, _ in shares),
        spent_usd=spent.get("improvement", 0) + spent.get("hearing", 0),
    )
