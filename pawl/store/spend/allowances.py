"""A daily cap, divided between an agent and its clones.

What a clone may spend is taken off its parent's cap, in the parent's record, before the clone is told of it. So
the two never pass that cap together, though neither reads the other's record to make a call.
"""

from pydantic import BaseModel, Field

from pawl.base.errors import BadInput
from pawl.store.db import collections
from pawl.store.db.database import Database
from pawl.store.db.documents import Documents

_OWN = "own"


class Allowance(BaseModel, frozen=True):
    daily_usd: float
    set_on: str
    that_day_usd: float = Field(description="Some of that day's money may have been spent by then.")

    def on(self, day: str) -> float:
        return self.that_day_usd if day <= self.set_on else self.daily_usd


class Division(BaseModel, frozen=True):
    received: Allowance | None = None
    given: dict[str, Allowance] = {}
    enforced_usd: float | None = Field(default=None, description="The cap that a worker last started with.")

    def own_usd(self, cap_usd: float, day: str) -> float:
        """What is left of the cap for this agent's own calls."""
        whole = min(cap_usd, self.received.on(day)) if self.received else cap_usd
        return max(0, round(whole - sum(each.on(day) for each in self.given.values()), 6))

    def whole_usd(self, cap_usd: float) -> float:
        """On any later day, for this agent and its clones together."""
        return min(cap_usd, self.received.daily_usd) if self.received else cap_usd

    @property
    def given_usd(self) -> float:
        return round(sum(each.daily_usd for each in self.given.values()), 6)


class Allowances:
    def __init__(self, database: Database) -> None:
        self._db, self._documents = database, Documents(database, None, collections.ALLOWANCES, Division)

    def division(self) -> Division:
        return self._documents.get(_OWN) or Division()

    def check_cap(self, cap_usd: float) -> None:
        """Raises `BadInput` if the clones' allowances alone exceed `cap_usd`."""
        if (given := self.division().given_usd) > cap_usd:
            raise BadInput(
                f"The clones' allowances come to ${given:.2f} a day, which is more than `spend.daily_usd`, "
                f"${cap_usd:.2f}. Lower them first with `pawl allowance NAME USD`; `pawl lineage` lists them."
            )

    def enforce(self, cap_usd: float) -> None:
        """Record the cap that a worker starts with, since a command may be run with other settings."""
        with self._db.transaction():
            self.check_cap(cap_usd)
            self._update(enforced_usd=cap_usd)

    def give(self, name: str, usd: float, cap_usd: float, day: str, spent_usd: float) -> Allowance:
        """Set `usd` a day aside, and return what the clone may be told. `spent_usd` is this agent's, on `day`.

        A raise that today has no room for starts tomorrow. The money freed by a cut also returns tomorrow.
        """
        with self._db.transaction():
            division = self.division()
            cap_usd = cap_usd if division.enforced_usd is None else min(cap_usd, division.enforced_usd)
            before = division.given.get(name) or Allowance(daily_usd=0, set_on=day, that_day_usd=0)
            free = round(division.whole_usd(cap_usd) - division.given_usd + before.daily_usd, 6)
            if usd > max(free, before.daily_usd):
                raise BadInput(
                    f"An allowance of ${usd:.2f} a day does not fit: this agent has ${max(free, 0):.2f} left to give. "
                    "Lower another clone's, or raise this agent's own allowance or `spend.daily_usd` and run `pawl up`."
                )
            held = before.on(day)
            if 0 < usd - held <= division.own_usd(cap_usd, day) - spent_usd:
                held = usd
            self._update(
                given={**division.given, name: Allowance(daily_usd=usd, set_on=day, that_day_usd=held)}
            )
        return Allowance(daily_usd=usd, set_on=day, that_day_usd=min(usd, held))

    def take_back(self, name: str) -> None:
        """Release an allowance at once. That is safe only for a clone whose making failed."""
        with self._db.transaction():
            self._update(given={key: each for key, each in self.division().given.items() if key != name})

    def check_enough(self, usd: float) -> None:
        """Raises `BadInput` if this agent gives its own clones more than `usd` a day."""
        if (given := self.division().given_usd) > usd:
            raise BadInput(
                f"That clone gives ${given:.2f} a day to clones of its own. Lower their allowances first."
            )

    def receive(self, allowance: Allowance) -> None:
        with self._db.transaction():
            self.check_enough(allowance.daily_usd)
            self._update(received=allowance)

    def _update(self, **fields: object) -> None:
        if (after := (before := self.division()).model_copy(update=fields)) != before:
            self._documents.put(_OWN, after)
