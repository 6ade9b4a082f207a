"""The results of episodes. A result's body is JSON that only `evals` reads."""

import time
from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import and_, bindparam, delete, func, insert, or_, select, update

from pawl.store.db.database import Database
from pawl.store.db.schema import cases, episodes, streams

_ONE = and_(
    episodes.c.run == bindparam("in_run"),
    episodes.c.case_id == bindparam("of_case"),
    episodes.c.version == bindparam("of_version"),
)
_ADD, _GET = insert(episodes), select(episodes.c.body).where(_ONE)
_SET_ASIDE = update(episodes).where(_ONE)


class Episodes:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(
        self, run: str, case: str, version: str, body: str, conditions: str | None, *, uses_case: bool
    ) -> None:
        """Store a result. Without `conditions`, it is never reused."""
        row = {"run": run, "case_id": case, "version": version, "body": body, "conditions": conditions}
        self._db.execute(_ADD, **row, uses_case=uses_case, finished_at=time.time())

    def get(self, run: str, case: str, version: str) -> str | None:
        body: str | None = self._db.value(_GET, in_run=run, of_case=case, of_version=version)
        return body

    def of_run(self, run: str) -> dict[tuple[str, str], str]:
        """By case and version."""
        rows = self._db.rows(select(episodes).where(episodes.c.run == run).order_by(*episodes.primary_key))
        return {(row.case_id, row.version): row.body for row in rows}

    def count(self, run: str) -> int:
        return int(self._db.value(select(func.count()).where(episodes.c.run == run)))

    def newest(self, version: str, max_age: timedelta, conditions: str | None = None) -> dict[str, str]:
        """The newest reusable result on each case, under these conditions or else under any."""
        under = episodes.c.conditions == conditions if conditions else episodes.c.conditions.is_not(None)
        fresh = episodes.c.finished_at > time.time() - max_age.total_seconds()
        query = select(episodes).where(episodes.c.version == version, fresh, under)
        return {row.case_id: row.body for row in self._db.rows(query.order_by(episodes.c.finished_at))}

    def tried(self, version: str, conditions: str) -> set[str]:
        """The cases with a result under these conditions, or with one that cannot be reused."""
        under = or_(episodes.c.conditions == conditions, episodes.c.conditions.is_(None))
        query = select(episodes.c.case_id).where(episodes.c.version == version, under).distinct()
        return {row.case_id for row in self._db.rows(query)}

    def set_aside(self, run: str, case: str, version: str) -> None:
        self._db.execute(_SET_ASIDE, in_run=run, of_case=case, of_version=version, conditions=None)

    def remove(self, case_ids: Collection[str]) -> None:
        self._db.execute(delete(episodes).where(episodes.c.case_id.in_(case_ids)))

    def times_run(self, version: str) -> dict[str, int]:
        """How many results the version has on each case."""
        query = select(episodes.c.case_id, func.count().label("times")).group_by(episodes.c.case_id)
        return {row.case_id: row.times for row in self._db.rows(query.where(episodes.c.version == version))}

    def on_unsealed_cases(self, version: str) -> list[str]:
        """The version's results on cases that are practice now, including any from while they were sealed."""
        query = select(episodes.c.body).join(cases).where(episodes.c.version == version, ~cases.c.sealed)
        return [row.body for row in self._db.rows(query)]

    def newest_in_practice(self, version: str, limit: int) -> dict[str, str]:
        """The newest practice result on each case. One from while its case was still sealed stays sealed."""
        stream = episodes.c.run + "/" + episodes.c.case_id + "/" + episodes.c.version
        query = (
            select(episodes.c.case_id, episodes.c.body)
            .join(cases)
            .join(streams, streams.c.id == stream)
            .where(episodes.c.version == version, streams.c.scope == "practice", cases.c.gives_evidence)
            # There are no conditions where the model's server refused, which may be the account's doing.
            .where(episodes.c.conditions.is_not(None))
            .order_by(episodes.c.finished_at.desc())
            .limit(limit)
        )
        return {row.case_id: row.body for row in reversed(self._db.rows(query))}

    def facts_that_judged_candidates(self) -> set[str]:
        """The facts of the sealed cases that a candidate, and not only the incumbent, ran in a trial."""
        query = select(episodes.c.run, episodes.c.version, cases.c.facts).join(cases)
        rows = self._db.rows(query.where(cases.c.sealed, episodes.c.run.contains("/trial-")))
        return {row.facts for row in rows if f"/trial-{row.version[:12]}" in row.run}
