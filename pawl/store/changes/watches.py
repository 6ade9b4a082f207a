"""Watches: canaries, probations and rechecks. Each compares a version with a control on live traffic."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import func, insert, select, update

from pawl.settings.changes import CanarySettings
from pawl.store.db.database import Database
from pawl.store.db.schema import served, watches
from pawl.store.record.chain import new_id

Kind = Literal["canary", "probation", "recheck"]
"""A `recheck` puts an adopted change back on a canary's share, because its probation raised a doubt."""
Outcome = Literal["passed", "short", "tripped", "ended"]
"""`short`: too little was seen to tell. `ended`: from outside, as by a cancel, an approval or a rollback."""

_RUNNING = select(watches.c.body).where(watches.c.running).order_by(watches.c.id)


class Arm(BaseModel, frozen=True):
    """The totals of one version's turns in a watch."""

    turns: int = 0
    rated: int = 0
    rejected: int = 0
    faults: int = 0
    median_tokens: float = 0
    median_seconds: float = 0


class Reading(BaseModel, frozen=True):
    version: Arm = Arm()
    control: Arm = Arm()
    accept_evidence: float = Field(default=1, description="An e-value that the version is rejected more.")
    cost_evidence: float = Field(default=1, description="An e-value that it is over the cost ceiling.")


class Watch(BaseModel, frozen=True):
    id: str
    kind: Kind
    change: str
    version: str
    control: str = Field(description="The same, without the change.")
    terms: CanarySettings
    opened_at: AwareDatetime
    since: int = Field(description="The number of the last turn that was served before it opened.")
    doubts_since: int = Field(default=0, description="Turns up to this one have had their recheck.")
    kept: bool = Field(default=False, description="The owner has overruled a doubt, and hears of no other.")
    share: float = Field(description="The chance that a turn or a conversation is given `version`.")
    carried: float = Field(default=1, description="The accept evidence of the version's earlier watches.")
    lease_until: AwareDatetime | None = None
    reading: Reading = Reading()
    outcome: Outcome | None = None
    why: str = ""

    @property
    def deadline(self) -> datetime:
        terms = self.terms
        days = {"canary": terms.days, "probation": terms.probation_days, "recheck": 2 * terms.probation_days}
        return self.opened_at + timedelta(days=days[self.kind])

    def is_leased(self, now: datetime) -> bool:
        return self.lease_until is not None and now < self.lease_until


class Watches:
    def __init__(self, database: Database) -> None:
        self._db = database

    def open(self, kind: Kind, change: str, version: str, control: str, terms: CanarySettings) -> Watch:
        with self._db.transaction():
            earlier = (each for each in self.of(change) if each.kind != "probation")
            splits = [each for each in earlier if each.version == version or kind == "recheck"]
            # One e-value runs through the canary and every recheck, so that they share one error rate.
            carried = splits[-1].reading.accept_evidence if splits else 1
            watch = Watch(
                id=new_id(),
                kind=kind,
                change=change,
                version=version,
                control=control,
                terms=terms,
                opened_at=datetime.now(UTC),
                since=self._db.value(select(func.max(served.c.number))) or 0,
                share=opening_share(kind, terms),
                carried=carried,
                reading=Reading(accept_evidence=carried),
            )
            self._db.execute(insert(watches).values(id=watch.id, change=change, **_columns(watch)))
        return watch

    def update(self, watch: Watch, **fields: Any) -> Watch:
        """Set fields of a watch. Call it in the transaction in which `watch` was read."""
        if (updated := watch.model_copy(update=fields)) != watch:
            self._db.execute(update(watches).where(watches.c.id == watch.id).values(**_columns(updated)))
        return updated

    def get(self, watch_id: str) -> Watch:
        [watch] = self._where(watches.c.id == watch_id)
        return watch

    def running(self, kind: Kind | None = None) -> list[Watch]:
        """Oldest first."""
        found = (Watch.model_validate_json(row.body) for row in self._db.rows(_RUNNING))
        return [watch for watch in found if kind in (None, watch.kind)]

    def of(self, change: str) -> list[Watch]:
        """Oldest first."""
        return self._where(watches.c.change == change)

    def end_all_of(self, change: str, why: str) -> None:
        with self._db.transaction():
            for watch in self.of(change):
                if watch.outcome is None:
                    self.update(watch, outcome="ended", why=why)

    def _where(self, condition: Any) -> list[Watch]:
        rows = self._db.rows(select(watches.c.body).where(condition).order_by(watches.c.id))
        return [Watch.model_validate_json(row.body) for row in rows]


def opening_share(kind: Kind, terms: CanarySettings) -> float:
    return {"canary": min(terms.first_share, terms.share), "recheck": terms.share, "probation": 1}[kind]


def _columns(watch: Watch) -> dict[str, Any]:
    return {"running": watch.outcome is None, "body": watch.model_dump_json()}
