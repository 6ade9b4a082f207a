"""Campaigns and their attempts. A campaign is a run of the loop: the ambient one, or a `pawl improve --rounds`."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, Field

from pawl.base.errors import BadInput, BudgetSpent, DailyCapReached, InitiativeHeld
from pawl.store.changes.initiative.orders import Orders
from pawl.store.changes.weaknesses import Surface
from pawl.store.db import collections
from pawl.store.db.database import Database
from pawl.store.db.documents import Documents
from pawl.store.record.chain import Record

AMBIENT = "ambient"
HARM_RUN = "/harm-"
"""Marks the name of a run of the no-harm checks that the owner asked for."""
End = Literal["rounds", "budget", "nothing_to_do", "waiting", "paused", "daily_cap", "failures", "stopped"]
Outcome = Literal["gain", "no_gain", "error", "capped", "interrupted"]
_REFUSALS: dict[str | None, Outcome] = {
    InitiativeHeld.__name__: "interrupted",
    DailyCapReached.__name__: "capped",
    BudgetSpent.__name__: "capped",
}


class Campaign(BaseModel, frozen=True):
    id: str
    rounds: int | None = Field(default=None, description="The most changes that it may ask for.")
    budget_usd: float | None = None
    weakness: str | None = None
    surface: Surface | None = None
    suites: list[str] = []
    doing: str = "Starting."
    until: AwareDatetime | None = None
    end: End | None = None


class Attempt(BaseModel, frozen=True):
    id: str = Field(description="Of the run, the case writing or the change. Its streams start with this.")
    campaign: str
    kind: Literal["measure", "write_cases", "change"]
    began: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC))
    weakness: str | None = None
    summary: str = ""
    evidence: list[str] = Field(default=[], description="The turns and cases that showed the weakness then.")
    outcome: Outcome | None = None
    detail: str = ""
    ended: AwareDatetime | None = None
    reported: str | None = Field(default=None, description="What the last digest said of it.")


class Campaigns:
    def __init__(self, database: Database, record: Record) -> None:
        self._db = database
        self._orders = Documents(database, record, collections.INITIATIVE_ORDERS, Orders)
        self._campaigns = Documents(database, None, collections.CAMPAIGNS, Campaign)
        self._attempts = Documents(database, None, collections.ATTEMPTS, Attempt)

    def orders(self) -> Orders:
        return self._orders.get("orders") or Orders()

    def order(self, **changed: Any) -> Orders:
        with self._db.transaction():
            orders = Orders.model_validate({**dict(self.orders()), **changed, "given_at": datetime.now(UTC)})
            self._orders.put("orders", orders)
            self._campaigns.put(AMBIENT, Campaign(id=AMBIENT, end=None if orders.on else "stopped"))
        return orders

    def begin(self, campaign: Campaign) -> None:
        with self._db.transaction():
            if self.foreground():
                raise BadInput(
                    "An earlier campaign is still going through its rounds. "
                    "`pawl initiative` shows it, and `pawl initiative stop` ends it."
                )
            self._campaigns.put(campaign.id, campaign)

    def get(self, name: str) -> Campaign:
        return self._campaigns.get(name) or Campaign(id=name, end="stopped")

    def all(self) -> list[Campaign]:
        """The ambient (background) campaign, then the others from the oldest."""
        return list(self._campaigns.all().values())

    def open(self) -> list[Campaign]:
        return [each for each in self.all() if each.end is None]

    def foreground(self) -> Campaign | None:
        return next((each for each in self.open() if each.id != AMBIENT), None)

    def update(self, name: str, **fields: Any) -> None:
        """Set fields of a campaign, unless it has ended."""
        with self._db.transaction():
            campaign = self.get(name)
            if campaign.end is None and (updated := campaign.model_copy(update=fields)) != campaign:
                self._campaigns.put(name, updated)

    def attempts(self, campaign: str | None = None) -> list[Attempt]:
        """Oldest first."""
        found = (each for each in self._attempts.all().values() if campaign in (None, each.campaign))
        return sorted(found, key=lambda each: each.began)

    def in_hand(self, campaign: str) -> Attempt | None:
        return next((each for each in self.attempts(campaign) if each.outcome is None), None)

    def attempt_of(self, stream: str) -> Attempt | None:
        """The attempt that owns `stream`. None for work that the loop did not start, such as an owner's harm check."""
        if stream.startswith("conversation/") or HARM_RUN in stream:
            return None
        return self._attempts.get(stream.partition("/")[0])

    def keep(self, attempt: Attempt, **fields: Any) -> Attempt:
        self._attempts.put(attempt.id, attempt := attempt.model_copy(update=fields))
        return attempt

    def conclude(self, name: str, outcome: Outcome, detail: str) -> None:
        """Set an attempt's outcome, unless it has one already."""
        with self._db.transaction():
            if (attempt := self._attempts.get(name)) and attempt.outcome is None:
                self.keep(attempt, outcome=outcome, detail=detail, ended=datetime.now(UTC))

    def fail(self, name: str, error_type: str | None, detail: str) -> None:
        """Conclude an attempt by the type of the error that ended it. A spent budget ends its campaign too."""
        with self._db.transaction():
            self.conclude(name, _REFUSALS.get(error_type, "error"), detail)
            if error_type == BudgetSpent.__name__ and (attempt := self._attempts.get(name)):
                self.update(attempt.campaign, end="budget")
