"""Stores changes: a row for each one's current state, and a stream of events for its history."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal, Unpack

from sqlalchemy import func, insert, select, update

from pawl.base.encoding import canonical
from pawl.base.errors import BadInput
from pawl.base.trees import Snapshot, Tree, changed_paths, diff
from pawl.store.access.vault import Vault
from pawl.store.changes.change import Change, Claim, Update
from pawl.store.changes.states import OPEN, State, Wait, check_move
from pawl.store.changes.watches import Watches
from pawl.store.db.database import Database
from pawl.store.db.schema import changes
from pawl.store.record.artifacts import Artifacts
from pawl.store.record.chain import Record, new_id
from pawl.store.record.events import CertificateIssued, ChangeAdvanced, ChangeRequested
from pawl.store.spend.ledger import SpendLedger
from pawl.store.versions.stored_trees import get_snapshot, get_tree, put_snapshot, put_tree
from pawl.store.versions.versions import Versions


class Changes:
    def __init__(
        self,
        database: Database,
        record: Record,
        artifacts: Artifacts,
        versions: Versions,
        spend: SpendLedger,
        watches: Watches,
        vault: Vault,
    ) -> None:
        self._db, self._record, self._artifacts = database, record, artifacts
        self._scrub, self._hidden = vault.scrub, vault.hidden
        self._versions, self._spend, self._watches = versions, spend, watches

    def request(
        self,
        origin: Literal["owner", "agent", "clone"],
        goal: str,
        suites: Sequence[str] = (),
        tags: Sequence[str] = (),
        claim: Claim = "better",
    ) -> Change:
        assert origin == "owner" or claim != "requested", "only the owner can claim to have asked"
        with self._db.transaction():
            change = Change(
                # The tail of a UUIDv7 is its random part.
                id=f"change-{new_id()[-12:]}",
                number=self._db.value(select(func.count(changes.c.id))) + 1,
                requested_at=datetime.now(UTC),
                origin=origin,
                goal=self._scrub(goal),
                claim=claim,
                suites=list(suites),
                tags=list(tags),
            )
            self._db.execute(insert(changes).values(id=change.id, number=change.number, **_columns(change)))
            self._record.open_stream(change.id, "live")
            self._record.append(
                change.id, ChangeRequested(**change.model_dump(include=set(ChangeRequested.model_fields)))
            )
            self._record.anchor(change.id)
        return change

    def get(self, change_id: str) -> Change:
        body = self._db.value(select(changes.c.body).where(changes.c.id == change_id))
        if body is None:
            raise BadInput(f"There is no change {change_id!r}. `pawl changes` lists them.")
        return Change.model_validate_json(body)

    def all(self, *states: State) -> list[Change]:
        """Oldest first. With `states`, only the changes in one of them."""
        query = select(changes.c.body).order_by(changes.c.number)
        rows = self._db.rows(query.where(changes.c.state.in_(states)) if states else query)
        return [Change.model_validate_json(row.body) for row in rows]

    def newest(self, limit: int, *states: State, before: int | None = None) -> list[Change]:
        """Newest first. `before` is a change's number."""
        query = select(changes.c.body).order_by(changes.c.number.desc()).limit(limit)
        query = query.where(changes.c.state.in_(states)) if states else query
        rows = self._db.rows(query if before is None else query.where(changes.c.number < before))
        return [Change.model_validate_json(row.body) for row in rows]

    def counts(self) -> dict[str, int]:
        """How many changes are in each state that has any."""
        query = select(changes.c.state, func.count().label("total")).group_by(changes.c.state)
        return {row.state: row.total for row in self._db.rows(query)}

    def advance(
        self,
        change_id: str,
        *,
        state: State | None = None,
        reason: str | None = None,
        **fields: Unpack[Update],
    ) -> Change:
        """Update a change that is open. One that has ended, as by a cancel, is returned as it is."""
        given = {name: value for name, value in (("state", state), ("reason", reason)) if value is not None}
        with self._db.transaction():
            change = self.get(change_id)
            return self._update(change, {**given, **fields}) if change.state in OPEN else change

    def pause(self, change_id: str, waits_for: Wait, reason: str) -> Change:
        return self.advance(change_id, paused=True, waits_for=waits_for, reason=reason)

    def resume(self, change_id: str) -> Change:
        return self.advance(change_id, paused=False, reason="Going on after a pause.")

    def propose(self, change_id: str, origin: Tree, edited: Snapshot, source: str | None = None) -> Change:
        """Raises `BadInput` if the owner's files bring in a secret, which would then be stored."""
        hidden = self._hidden().not_in("\n".join(origin.values()))
        for path in changed_paths(origin, edited.files) if source else ():
            if hidden.for_harness_file(path).scrub(text := edited.files.get(path, "")) != text:
                raise BadInput(
                    f"{path} holds a secret, so nothing was stored. Take it out, and have Pawl send it: "
                    "`pawl secret set NAME --for host:HOST`."
                )
        with self._db.transaction():
            return self.advance(
                change_id,
                origin_tree=put_tree(self._artifacts, origin),
                proposal=put_snapshot(self._artifacts, edited),
                source=source,
            )

    def proposal(self, change: Change) -> tuple[Tree, Snapshot]:
        """The files that the proposer started from, and what it made of them."""
        assert change.origin_tree and change.proposal, f"{change.id} has no proposal yet"
        edited = get_snapshot(self._artifacts.get, change.proposal)
        return get_tree(self._artifacts.get, change.origin_tree), edited

    def conclude(
        self,
        change_id: str,
        state: State,
        reason: str,
        *,
        only_from: tuple[State, ...] = OPEN,
        **fields: Unpack[Update],
    ) -> Change:
        """Set the outcome and issue its certificate. A change in any other state is returned as it is."""
        with self._db.transaction():
            change = self.get(change_id)
            if change.state not in only_from:
                return change
            reason = self._scrub(reason)
            outcome = {"state": state, "reason": reason, "paused": False, **fields}
            outcome |= {"waits_for": None} if change.waits_for else {}
            if state != change.state:
                self._watches.end_all_of(change.id, reason)
            certificate = self.certificate(change.model_copy(update=outcome))
            artifact = self._artifacts.put(canonical(certificate), name=f"certificate/{change.id}")
            change = self._update(change, {**outcome, "certificate": artifact})
            self._record.append(change.id, CertificateIssued(state=state, artifact=artifact))
            self._record.anchor(change.id)
        return change

    def amend(self, change: Change, **fields: Unpack[Update]) -> Change:
        """Add to a change that has ended, and issue its certificate anew."""
        return self.conclude(change.id, change.state, change.reason, only_from=(change.state,), **fields)

    def redact(self, change_id: str, **fields: Any) -> None:
        """Overwrite fields whose text was erased. Its certificates hold the text too, so a new one replaces them."""
        with self._db.transaction():
            change = Change.model_validate({**dict(self.get(change_id)), **fields})
            if change.certificate:
                name = f"certificate/{change.id}"
                for earlier in self._artifacts.versions(name):
                    self._artifacts.remove(earlier)
                artifact = self._artifacts.put(canonical(self.certificate(change)), name=name)
                change = change.model_copy(update={"certificate": artifact})
                self._record.publish(change.id, CertificateIssued(state=change.state, artifact=artifact))
            self._db.execute(update(changes).where(changes.c.id == change.id).values(**_columns(change)))

    def diff(self, change: Change) -> str:
        if change.base and change.candidate:
            return diff(self._versions.tree(change.base), self._versions.tree(change.candidate))
        if change.proposal:
            origin, edited = self.proposal(change)
            return diff(origin, edited.files)
        return ""

    def diff_for_agent(self, change: Change) -> str:
        """The diff, or "" if the agent may not see it. An owner's edit may quote sealed cases; the agent's cannot.

        A clone's edit was chosen on sealed cases at no cost to this trial ledger, so it is hidden until adopted.
        """
        if change.offer and not (change.candidate and self._versions.was_adopted(change.candidate)):
            return ""
        return self.diff(change) if change.source is None or change.free_of_cases else ""

    def certificate(self, change: Change) -> dict[str, Any]:
        """The owner's whole account of a change: claim, diff, evidence, cost and verdict."""
        return {
            **change.model_dump(
                mode="json", exclude={"source", "origin_tree", "proposal", "free_of_cases", "certificate"}
            ),
            "proven": change.verdict == "better",
            "watches": [watch.model_dump(mode="json") for watch in self._watches.of(change.id)],
            "diff": self.diff(change),
            "cost_usd": self._spend.change_usd(change.id),
        }

    def _update(self, change: Change, fields: dict[str, Any]) -> Change:
        if unknown := fields.keys() - Change.model_fields.keys():
            raise TypeError(f"A change has no field {unknown.pop()!r}.")
        check_move(change.state, fields.get("state", change.state))
        if "reason" in fields:
            stale = {"waits_for": None} if change.waits_for else {}
            fields = {**stale, **fields, "reason": self._scrub(fields["reason"])}
        updated = Change.model_validate({**dict(change), **fields})
        if updated != change:
            self._db.execute(update(changes).where(changes.c.id == change.id).values(**_columns(updated)))
            # The change's stream is live, so the sealed figures and the shadow replies stay out of it.
            if shown := updated.model_dump(mode="json", include=fields.keys() - {"evidence", "shadow"}):
                self._record.append(change.id, ChangeAdvanced(fields=shown))
        return updated


def _columns(change: Change) -> dict[str, str]:
    return {"state": change.state, "body": change.model_dump_json()}
