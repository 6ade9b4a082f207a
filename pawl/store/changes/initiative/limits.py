"""Budgets and pauses for the loop's model calls. The spend ledger checks before each, so no step can skip them."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel
from sqlalchemy import func, select

from pawl.base.errors import BudgetSpent, DailyCapReached, InitiativeHeld
from pawl.store.changes.initiative.campaigns import AMBIENT, Campaigns
from pawl.store.db import collections
from pawl.store.db.database import Database
from pawl.store.db.documents import Documents
from pawl.store.db.schema import changes, events, inbox

HELD = "Waiting for its daily budget, for the quiet hours to end or for other work. `pawl initiative` says which."
SPENT = "The daily spend cap for improving unasked is reached. `pawl initiative --daily-usd` raises it."
OUT_OF_BUDGET = "It reached the budget that you gave it. Start it again with a higher one."
LONGEST_YIELD = timedelta(minutes=10)
"""The longest wait for one live turn, which can sleep for hours without a model, and before one call."""

_undisturbed: ContextVar[bool] = ContextVar("undisturbed", default=False)


class Tab(BaseModel, frozen=True):
    micro_usd: int = 0
    seconds: float = 0

    @property
    def usd(self) -> float:
        return self.micro_usd / 1e6


@dataclass(frozen=True)
class Hold:
    why: str
    until: datetime | None = None


def next_day(now: datetime) -> datetime:
    return now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)


class Limits:
    def __init__(self, database: Database, campaigns: Campaigns) -> None:
        self._db, self._campaigns = database, campaigns
        self._tabs = Documents(database, None, collections.CAMPAIGN_TABS, Tab)

    def tab(self, name: str) -> Tab:
        """The money and model time spent by an attempt, or by a foreground campaign."""
        return self._tabs.get(name) or Tab()

    def today(self, now: datetime) -> Tab:
        """The money and model time that the ambient loop has spent today."""
        return self.on(str(now.astimezone(UTC).date()))

    def on(self, day: str) -> Tab:
        return self.tab(_account(AMBIENT, day))

    def raise_to(self, day: str, spent: Tab) -> None:
        """Count at least this much against the ambient loop on that day."""
        own = self.on(day)
        most = Tab(micro_usd=max(own.micro_usd, spent.micro_usd), seconds=max(own.seconds, spent.seconds))
        if most != own:
            self._tabs.put(_account(AMBIENT, day), most)

    def add(self, stream: str, day: str, micro_usd: int = 0, seconds: float = 0) -> None:
        if (micro_usd or seconds) and (attempt := self._campaigns.attempt_of(stream)):
            with self._db.transaction():
                for name in (attempt.id, _account(attempt.campaign, day)):
                    tab = self.tab(name)
                    more = Tab(micro_usd=tab.micro_usd + micro_usd, seconds=tab.seconds + seconds)
                    self._tabs.put(name, more)

    def check(self, stream: str, day: str, micro_usd: int, running: list[tuple[str, int]]) -> None:
        """Raises `SpendRefused` if the loop may not make this call, even were the `running` reservations free."""
        if (campaign := self._campaign_of(stream)) is None:
            return
        held = sum(amount for other, amount in running if self._campaign_of(other) == campaign)
        usd = (self.tab(_account(campaign, day)).micro_usd - held + micro_usd) / 1e6
        if campaign != AMBIENT:
            if micro_usd and (most := self._campaigns.get(campaign).budget_usd) is not None and usd > most:
                raise BudgetSpent(OUT_OF_BUDGET)
        elif self.holds(stream):
            raise InitiativeHeld(HELD)
        elif micro_usd and usd > self._campaigns.orders().daily_usd:
            raise DailyCapReached(SPENT)

    def holds(self, stream: str) -> bool:
        return self._campaign_of(stream) == AMBIENT and self.hold(datetime.now(UTC)) is not None

    def hold(self, now: datetime) -> Hold | None:
        """Why the ambient loop may not work now, if it may not."""
        orders = self._campaigns.orders()
        if orders.quiet_hours and (until := orders.quiet_hours.until(now)):
            return Hold(f"Resting in the quiet hours, {orders.quiet_hours}.", until)
        if self.today(now).seconds >= orders.daily_minutes * 60:
            return Hold("It has used the day's minutes, and goes on after midnight UTC.", next_day(now))
        rows = self._db.rows(select(changes.c.body).where(changes.c.state == "running"))
        running = (json.loads(row.body) for row in rows)
        ready = (each["id"] for each in running if not each.get("paused") or each.get("waits_for") == "queue")
        if self._campaigns.foreground() or any(self._campaign_of(each) != AMBIENT for each in ready):
            return Hold("Giving way to a change that was asked for.")
        return None

    async def give_way(self, stream: str) -> None:
        """Wait while a live turn is unanswered, if `stream` is the loop's work."""
        if _undisturbed.get() or not self._campaigns.attempt_of(stream):
            return
        began, newest = datetime.now(UTC), select(func.max(events.c.at)).select_from(inbox.join(events))
        while (asked := self._db.value(newest)) and (
            datetime.now(UTC) < min(began, datetime.fromisoformat(asked)) + LONGEST_YIELD
        ):
            await asyncio.sleep(0.2)

    @contextlib.asynccontextmanager
    async def episode(self, run: str) -> AsyncIterator[None]:
        """Wait for live turns before an episode and not between its calls, as its time is part of its result."""
        await self.give_way(run)
        before = _undisturbed.set(True)
        try:
            yield
        finally:
            _undisturbed.reset(before)

    def _campaign_of(self, stream: str) -> str | None:
        attempt = self._campaigns.attempt_of(stream)
        return attempt.campaign if attempt else None


def _account(campaign: str, day: str) -> str:
    return f"{AMBIENT} {day}" if campaign == AMBIENT else campaign
