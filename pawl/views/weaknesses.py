"""Weaknesses, past attempts at them and campaigns, as the pages and the API show them."""

from pydantic import Field

from evals import weaknesses
from evals.weaknesses import priors
from pawl.service import rounds
from pawl.settings.changes import GateSettings
from pawl.store.changes.initiative import campaigns
from pawl.store.changes.states import State
from pawl.store.store import Store
from pawl.views import View
from pawl.views.changes import Weakness
from pawl.views.text.weaknesses import accounts


class Try(View):
    id: str = Field(description="Of the change.")
    surface: str | None
    state: State
    reason: str


class RankedWeakness(Weakness):
    tried: list[Try]
    next: str = Field(description="What would come next, in a sentence.")


class Prior(View):
    kind: str
    surface: str
    tried: int
    adopted: int
    rolled_back: int


class Campaign(View):
    """A run of the loop: it writes cases if they are needed, and then starts changes."""

    id: str
    weakness: str | None
    doing: str
    ended: str | None = Field(description="Why, in a sentence. Null while it runs.")


def ranked(store: Store, gate: GateSettings, dismissed: bool) -> list[RankedWeakness]:
    found = weaknesses.dismissed(store) if dismissed else weaknesses.weaknesses(store, gate)
    return (
        [RankedWeakness.model_validate(each) for each in accounts(store, found, dismissed)] if found else []
    )


def past(store: Store) -> list[Prior]:
    return [Prior.model_validate(row) for row in priors.table(priors.outcomes(store))]


def campaign(found: campaigns.Campaign) -> Campaign:
    return Campaign.from_fields(found, ended=found.end and rounds.ENDS[found.end])
