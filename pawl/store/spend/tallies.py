"""Keeps a copy of each day's spend and of the count of trials outside the home, once the agent has a backup.

A backup cannot know what was used after it was made. A restore on the same machine takes that from here, so that it
renews neither a spend cap nor the gate's error budget.
"""

import contextlib
import os
from datetime import timedelta
from pathlib import Path

import platformdirs
from pydantic import BaseModel, ValidationError
from sqlalchemy import delete, insert, select

from pawl.base.encoding import digest
from pawl.base.home import Home
from pawl.store.access.forbidden_files import had_backups
from pawl.store.changes.initiative.limits import Limits, Tab
from pawl.store.db.database import Database
from pawl.store.db.schema import agent, spend_totals
from pawl.store.evals.ledger import TrialLedger
from pawl.store.spend.ledger import today
from pawl.store.workspace.hosting import Hosting


class _Total(BaseModel, frozen=True):
    purpose: str
    model: str
    change: str
    micro_usd: int


class _Tally(BaseModel, frozen=True):
    day: str
    totals: list[_Total]
    initiative: Tab
    trials: int


def folder() -> Path:
    """Not named `pawl`, which on macOS would be the home itself."""
    return platformdirs.user_state_path("pawl-tallies")


class Tallies:
    def __init__(
        self, database: Database, home: Home, hosting: Hosting, limits: Limits, trials: TrialLedger
    ) -> None:
        self._db, self._home, self._limits, self._trials = database, home, limits, trials
        self._hosting = hosting

    def write(self, day: str) -> None:
        """Each home writes files of its own, as a copy may run beside the original. A failure stops no call."""
        # A home that only lends the agent workers cannot tell whether there is a backup.
        if not (had_backups(self._home) or self._hosting.elsewhere()):
            return
        with contextlib.suppress(OSError):
            rows = self._db.rows(select(spend_totals).where(spend_totals.c.day == day))
            tally = _Tally(
                day=day,
                totals=[_Total.model_validate(row, from_attributes=True) for row in rows],
                initiative=self._limits.on(day),
                trials=self._trials.count(),
            )
            (own := self._folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
            path, text = (
                own / f"{day}-{digest(os.fsencode(self._home.path))[:12]}.json",
                tally.model_dump_json(),
            )
            if not (path.exists() and path.read_bytes() == text.encode()):
                (draft := own / f"{os.getpid()}.new").write_text(text)
                draft.replace(path)

    def write_recent(self) -> None:
        """Copy what workers on other hosts have spent. A call is charged to the day on which it began."""
        for days_ago in (1, 0):
            self.write(str(today() - timedelta(days=days_ago)))

    def catch_up(self) -> None:
        """Raise each figure to the highest that a home of this agent has written. Call it in a transaction."""
        paths = []
        with contextlib.suppress(OSError):  # Under `sudo -u`, HOME may be another user's.
            paths = list(self._folder().glob("*.json"))
        for path in paths:
            with contextlib.suppress(OSError, ValidationError):
                tally = _Tally.model_validate_json(path.read_bytes())
                for total in tally.totals:
                    self._raise(tally.day, total)
                self._limits.raise_to(tally.day, tally.initiative)
                for number in range(self._trials.count() + 1, tally.trials + 1):
                    self._trials.enter(f"after a backup {number}", number, 0)

    def _raise(self, day: str, total: _Total) -> None:
        account = {"day": day, **total.model_dump(exclude={"micro_usd"})}
        if total.micro_usd > (self._db.value(select(spend_totals.c.micro_usd).filter_by(**account)) or 0):
            self._db.execute(delete(spend_totals).filter_by(**account))
            self._db.execute(insert(spend_totals).values(**account, micro_usd=total.micro_usd))

    def _folder(self) -> Path:
        # A record may come from another's backup, so its id is not trusted with a path.
        return folder() / digest(str(self._db.value(select(agent.c.id))).encode())[:20]
