"""Weaknesses, and past attempts at them."""

from typing import Any

from pydantic import Field

from evals import weaknesses
from evals.weaknesses import aims, priors, prospects
from pawl.settings.loading import Settings
from pawl.store.changes.change import Change
from pawl.store.changes.complaints import CaseRequest, Complaints
from pawl.store.changes.states import OPEN, State
from pawl.store.changes.weaknesses import Surface
from pawl.store.changes.weaknesses import Weakness as StoredWeakness
from pawl.store.processes import running
from pawl.store.store import Store
from pawl.views import ForPages, View
from pawl.views.changes import Weakness


class Try(View):
    id: str = Field(description="Of the change.")
    surface: str | None
    state: State
    reason: str


class RankedWeakness(Weakness):
    tried: list[Try]
    next: str = Field(description="What would come next, in a sentence.")
    tags: ForPages[list[str]]
    claim: ForPages[str]

    @property
    def under_way(self) -> Try | None:
        return next((each for each in self.tried if each.state in OPEN), None)


class Prior(View):
    kind: str
    surface: str
    tried: int
    adopted: int
    rolled_back: int


def ranked(store: Store, settings: Settings, dismissed: bool) -> list[RankedWeakness]:
    return [RankedWeakness.model_validate(each) for each in accounts(store, settings, dismissed)]


def past(store: Store) -> list[Prior]:
    return [Prior.model_validate(row) for row in priors.table(priors.outcomes(store))]


def accounts(store: Store, settings: Settings, dismissed: bool) -> list[dict[str, Any]]:
    """Each weakness, the most worth fixing first, with what was tried and what would come next."""
    if not (
        listed := weaknesses.dismissed(store) if dismissed else weaknesses.weaknesses(store, settings.gate)
    ):
        return []
    changes, requests = store.changes.all(), Complaints(store).all()
    attempts = priors.order(priors.outcomes(store), listed, _surfaces(store, settings))
    best = {each.weakness.id: each.surface for each in attempts[::-1]}
    aimed = [(change, set(aims(change, requests))) for change in changes]
    aside, found = prospects.set_aside(store, listed), []
    for weakness in listed:
        tried = [change for change, aimed_at in aimed if weakness.id in aimed_at]
        asked = next(
            (
                each
                for each in requests[::-1]
                if each.basis == weakness.id or _shares_a_complaint(each, weakness)
            ),
            None,
        )
        surface = None if dismissed or weakness.id in aside else best.get(weakness.id)
        found.append(
            {
                **weakness.model_dump(mode="json"),
                "tried": [each.model_dump(include={"id", "surface", "state", "reason"}) for each in tried],
                "next_surface": surface,
                "next": f"`pawl weaknesses restore {weakness.id}` brings it back."
                if dismissed
                else _next(weakness, tried, asked, surface, aside.get(weakness.id, prospects.GIVEN_UP)),
            }
        )
    return found


def _surfaces(store: Store, settings: Settings) -> list[Surface]:
    # `pawl up` may have been given the embedded model in an environment that this process does not have.
    embedded = bool(
        settings.local_model or ((services := running(store.home)) and "model" in services.by_name)
    )
    return priors.usable_surfaces(
        store,
        small_model=settings.provider.small or (embedded and not settings.local_model),
        further_models=bool(settings.models),
        can_train=embedded or settings.weights.vllm,
    )


def _shares_a_complaint(request: CaseRequest, weakness: StoredWeakness) -> bool:
    return weakness.kind != "procedure" and not set(request.turns).isdisjoint(weakness.turns)


def _next(
    weakness: StoredWeakness,
    tried: list[Change],
    asked: CaseRequest | None,
    surface: Surface | None,
    why_not: str,
) -> str:
    command = f"`pawl improve --weakness {weakness.id}`"
    if under_way := [each for each in tried if each.state in OPEN]:
        return f"A change is under way: `pawl show {under_way[-1].id}`."
    if asked and asked.state == "writing" and not weakness.suites:
        return "Cases are being written for it."
    if weakness.kind == "procedure":
        if asked and asked.state == "unwritable":
            return f"It cannot be made a tool. {asked.reason}"
        return f"{command} makes it a tool or a skill, if that proves to give the same results for less."
    if surface is None:
        return f"{why_not} {command} tries all the same."
    if weakness.suites:
        return f"{command} tries a fix. The most promising kind of change is: {surface}."
    if asked and asked.change:
        again = f"`pawl suite write {weakness.turns[0]}` has your remark read afresh."
        return f"It was taken as a matter of style: `pawl show {asked.change}`. {again}"
    if asked and asked.state in ("unwritable", "rule"):
        return f"No cases could be written for it. {asked.reason} Add your own with `pawl suite add`."
    return f"{command} writes cases for it, and then tries a fix."
