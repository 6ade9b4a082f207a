"""Undoing changes. None of it needs a harness, a model or Temporal."""

from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import update

from substrate import autonomy
from substrate.changes import OPEN, Change
from substrate.errors import BadInput
from substrate.events import RollbackRequested, RolledBack
from substrate.record import ROOT
from substrate.schema import agent
from substrate.store import Store

BY_THE_OWNER = "Adopted, then rolled back by the owner."


@dataclass(frozen=True)
class Rollback:
    version: str
    replaced: str
    undone: list[str]


def roll_back(
    store: Store, version: str | None = None, reason: str = BY_THE_OWNER, *, if_live: str | None = None
) -> Rollback:
    """Restore a formerly adopted version, by default the one that the incumbent was built on.

    All that was built on top goes too, since it was never tested without what lies under it.
    """
    with store.db.transaction():
        replaced = store.incumbent()
        if if_live not in (None, replaced):
            raise BadInput(f"Version {replaced[:12]} is live now, so nothing was rolled back. Look again.")
        target = _target(store, replaced, version)
        store.db.execute(update(agent).values(incumbent=target))
        store.record.append(ROOT, RolledBack(version=target, replaced=replaced))
        in_force, changes = store.versions.lineage(target), store.changes
        by_candidate = {change.candidate: change for change in changes.all("adopted", "rolled_back")}
        undone: list[str] = []
        for lost in reversed(store.versions.lineage(replaced)):
            if lost not in in_force and lost in by_candidate:  # A clone inherits versions, not changes.
                under = undone[0] if undone else None
                why = f"Undone with {under}, which it was built on." if under else reason
                change = changes.conclude(
                    by_candidate[lost].id, "rolled_back", why, only_from=("adopted",), undone_with=under
                )
                undone.append(change.id)
                if under is None:
                    autonomy.narrow(store, change)
        for change in (by_candidate[each] for each in in_force if each in by_candidate):
            why = "Restored by the owner after a rollback."
            changes.conclude(change.id, "adopted", why, only_from=("rolled_back",), undone_with=None)
        end_stale_splits(store)
        # The harm may lie in what is left, so turns of the undone versions must not count towards its term.
        for watch in store.watches.running("probation"):
            store.watches.update(watch, opened_at=datetime.now(UTC), since=store.traffic.last_number())
    store.sync_git()
    return Rollback(target, replaced, undone)


def withdraw(store: Store, change_id: str, why: str, in_private: str = "") -> None:
    """Pawl's own rollback, of a change that is adopted or has had live turns. The owner is told.

    `why` becomes the change's reason, which reaches Temporal and pull requests. `in_private` is for the owner.
    """
    with store.db.transaction():
        change = store.changes.get(change_id)
        if change.state in OPEN:
            store.changes.conclude(change.id, "rolled_back", f"Rolled back in its canary. {why}")
            remedy = ""
        else:
            done = roll_back(store, change.base, f"Adopted, then rolled back. {why}")
            others = f" {', '.join(done.undone[1:])} went with it." if done.undone[1:] else ""
            remedy = f"{others} `pawl rollback {done.replaced[:12]}` brings it back."
        store.notices.tell(
            f"{change.id} ({', '.join(change.paths)}) was rolled back. {why}{in_private}{remedy}"
        )


def on_request(store: Store, change: Change, reason: str) -> bool:
    """The agent asks to undo a change. Returns whether it was undone; if not, the owner has been asked.

    Any text that the agent reads could be behind the request. So it may only take back the newest change
    that Pawl made by itself and that has yet to hold.
    """
    why, said = "The agent asked for it.", f" It said: {reason!r}." if reason else ""
    with store.db.transaction():
        asked_before = store.record.latest(change.id, ["rollback_requested"], limit=1)
        store.record.append(change.id, RollbackRequested(reason=reason))
        store.record.anchor(change.id)
        on_probation = change.id in (watch.change for watch in store.watches.running("probation"))
        newest = change.candidate == store.incumbent()
        if change.state == "canary" or (on_probation and newest and not change.approved):
            withdraw(store, change.id, why, said)
            return True
        if not asked_before:
            assert change.base is not None
            store.notices.tell(
                f"Should {change.id} ({', '.join(change.paths)}) be undone? {why}{said} `pawl rollback "
                f"{change.base[:12]}` undoes it{'' if newest else ', and all that was built on it'}."
            )
    return False


def fall_back(store: Store, why: str) -> bool:
    """Withdraw every version that has not yet held in live use. Returns whether there was one."""
    with store.db.transaction():
        unheld = store.watches.running("canary") + store.watches.running("probation")[:1]
        for watch in unheld:
            withdraw(store, watch.change, why)
    return bool(unheld)


def last_good(store: Store) -> str:
    """The newest version in force that is not on probation, nor built on one that is."""
    oldest = next(iter(store.watches.running("probation")), None)
    return store.versions.lineage(oldest.version)[1] if oldest else store.incumbent()


def end_stale_splits(store: Store) -> None:
    """The incumbent has moved, so whatever traffic was split for has been overtaken."""
    why = "The live version changed meanwhile."
    for watch in store.watches.running():
        if watch.kind != "probation":
            store.watches.update(watch, outcome="ended", why=why)
    for change in store.changes.all("canary"):
        store.changes.advance(change.id, state="running", reason=f"{why} It is rebased and tested again.")


def _target(store: Store, incumbent: str, version: str | None) -> str:
    if version is None:
        earlier = store.versions.lineage(incumbent)[1:]
        if not earlier:
            raise BadInput("The seed harness is live, so there is nothing to roll back.")
        return earlier[0]
    target = store.versions.formerly_adopted(version)
    if target == incumbent:
        raise BadInput(f"Version {target[:12]} is already live. `pawl versions` lists the others.")
    return target
