"""Undoing changes. None of it needs a harness, a model or Temporal."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import BaseModel
from sqlalchemy import update

from pawl.base.errors import BadInput
from pawl.store.changes import autonomy, reverts
from pawl.store.changes.change import Change
from pawl.store.changes.states import OPEN
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.db.schema import agent, versions
from pawl.store.record.chain import ROOT
from pawl.store.record.events import AnchorPinned, RollbackRequested, RolledBack
from pawl.store.store import Store

BY_THE_OWNER = "Adopted, then rolled back by the owner."


@dataclass(frozen=True)
class Rollback:
    version: str
    replaced: str
    undone: list[str]

    @property
    def summary(self) -> str:
        undone = f" That undoes {', '.join(self.undone)}." if self.undone else ""
        back = f"To go back: `pawl rollback {self.replaced[:12]}`."
        return f"Version {self.version[:12]} is live from the next turn.{undone} {back}"


@dataclass(frozen=True)
class Plan:
    """A plan to undo one change: `version` is `live` without it."""

    change: Change
    live: str
    version: str
    is_new: bool
    """Whether no turn has run on these files together, so that they have to be built and started first."""


class Unstarted(BaseModel, frozen=True):
    change: str
    """The change that was reverted to make the version."""


def roll_back(store: Store, version: str | None = None, *, if_live: str | None = None) -> Rollback:
    """Restore a formerly adopted version, and so lose all that it lacks. By default, undo the newest change."""
    with store.db.transaction():
        live = _live(store, if_live)
        if version is not None:
            if (target := store.versions.formerly_adopted(version)) == live:
                raise BadInput(f"Version {target[:12]} is already live. `pawl versions` lists the others.")
        elif len(edits := store.versions.edits(live)) == 1:
            raise BadInput("The seed harness is live, so there is nothing to roll back.")
        else:
            target = reverts.clear_of(store.versions, live, edits[-1:])
            if change := newest(store):
                start_before_use(store, target, change)
        done = _move(store, target, BY_THE_OWNER)
    store.sync_git()
    return done


def plan_undo(store: Store, change_id: str, if_live: str | None = None) -> Plan:
    """Plan to undo one change. Raises `BadInput` unless it is in force and the later changes merge without it."""
    with store.db.transaction():
        change, live = store.changes.get(change_id), _live(store, if_live)
        if change.state != "adopted":
            remedy = (
                f"`pawl cancel {change.id}` ends it."
                if change.state in OPEN
                else "`pawl changes` lists them."
            )
            raise BadInput(f"{change.id} is {change.state}. Only an adopted change can be undone. {remedy}")
        assert change.candidate
        made = reverts.without(store.versions, live, [change.candidate])
        if isinstance(made, reverts.Conflict):
            later = reverts.in_the_way(store.versions, live, [change.candidate])
            raise refusal(store, change, later, f"There is a conflict in {', '.join(made.paths)}.")
        return Plan(
            change, live, made, not store.versions.was_adopted(made) or made in unstarted(store).all()
        )


def carry_out(store: Store, plan: Plan) -> Rollback:
    """Make the plan's version live. If it is new, it must have been built and started first."""
    with store.db.transaction():
        _live(store, plan.live)
        unstarted(store).remove(plan.version)
        done = _move(store, plan.version, BY_THE_OWNER, plan.change)
    store.sync_git()
    return done


def refusal(store: Store, change: Change, later: Sequence[str], why: str) -> BadInput:
    """The error for a change that cannot be undone alone. `later` are the edits that depend on it."""
    ids = [each.id for each in made_by(store, later)]
    first = ", then ".join(f"`pawl rollback --only {each}`" for each in reversed(ids))
    remedy = f"First run {first}." if ids else "`pawl versions` lists the versions to go back to."
    needed = f", as {', '.join(ids)} {'is' if len(ids) == 1 else 'are'} built on it" if ids else ""
    return BadInput(f"{change.id} cannot be undone alone{needed}. {why}\nNothing was changed. {remedy}")


def withdraw(store: Store, change_id: str, why: str, in_private: str = "", *, for_good: bool = False) -> None:
    """Roll back, on Pawl's own decision, a change that is adopted or has had live turns, and tell the owner.

    Later changes stay, but for those that conflict with its undoing. `why` becomes the change's reason, which reaches
    pull requests. `in_private` is for the owner.
    """
    with store.db.transaction():
        change = store.changes.get(change_id)
        if change.state in OPEN:
            store.changes.conclude(change.id, "rolled_back", f"Rolled back in its canary. {why}")
            remedy = ""
        else:
            target = reverts.clear_of(store.versions, store.incumbent(), [str(change.candidate)])
            start_before_use(store, target, change)
            done = _move(store, target, f"Adopted, then rolled back. {why}", change)
            others = ", ".join(each for each in done.undone if each != change.id)
            remedy = f" {others} went with it, for a conflict in the same lines." if others else ""
            remedy += "" if for_good else f" `pawl rollback {done.replaced[:12]}` brings it back."
        store.notices.tell(
            f"{change.id} ({', '.join(change.paths)}) was rolled back. {why}{in_private}{remedy}"
        )
    store.sync_git()


def withdraw_edit(store: Store, edit: str, why: str) -> None:
    """As `withdraw` for good, also for an edit that a clone inherited, which has no change here."""
    if changes := made_by(store, [edit]):
        withdraw(store, changes[0].id, why, for_good=True)
    else:
        _move(store, reverts.clear_of(store.versions, store.incumbent(), [edit]), why)
        store.notices.tell(f"The inherited edit {edit[:12]} was rolled back. {why}")


def bar(store: Store, redacted: Collection[str]) -> None:
    """Treat these versions as never adopted, as their code is no longer what was tested. The live one is left alone.

    The owner can then not go back to one, and an undo that arrives at one has it built and started first.
    """
    barred = set(redacted) - {live := store.incumbent()}
    store.db.execute(update(versions).where(versions.c.id.in_(barred)).values(was_adopted=False))
    if store.anchor() in barred:
        store.db.execute(update(agent).values(anchor=live))
        store.record.append(ROOT, AnchorPinned(version=live))
        store.notices.tell(f"The anchor's code was redacted, so version {live[:12]} is the anchor now.")


def take_along(store: Store, change: Change, later: Sequence[str], problem: str) -> None:
    """Also undo the `later` edits, as the live version made by undoing `change` does not build or start with them."""
    with store.db.transaction():
        target = reverts.clear_of(store.versions, store.incumbent(), later)
        done = _move(store, target, change.reason, change)
        store.notices.tell(
            f"{', '.join(done.undone) or 'An inherited edit'} went with {change.id}. Without it: {problem}"
        )
    store.sync_git()


def on_request(store: Store, change: Change, reason: str) -> bool:
    """Handle the agent's request to undo a change. Returns whether it was undone; if not, the owner is asked.

    Any text that the agent reads could be behind the request. So it may only take back the newest change
    that Pawl made by itself and that is still in its canary or on probation.
    """
    why, said = "The agent asked for it.", f" It said: {reason!r}." if reason else ""
    with store.db.transaction():
        asked_before = store.record.latest(change.id, ["rollback_requested"], limit=1)
        store.record.append(change.id, RollbackRequested(reason=reason))
        store.record.anchor(change.id)
        on_probation = change.id in (watch.change for watch in store.watches.running("probation"))
        is_newest = change.candidate == store.versions.edits(store.incumbent())[-1]
        if change.state == "canary" or (on_probation and is_newest and not change.approved):
            withdraw(store, change.id, why, said)
            return True
        if not asked_before:
            store.notices.tell(
                f"Should {change.id} ({', '.join(change.paths)}) be undone? {why}{said} "
                f"`pawl rollback --only {change.id}` undoes it."
            )
    return False


def newest(store: Store) -> Change | None:
    """The newest change in force. None if the newest edit is the seed, or one that a clone inherited."""
    return next(iter(made_by(store, store.versions.edits(store.incumbent())[-1:])), None)


def made_by(store: Store, edits: Sequence[str]) -> list[Change]:
    """The changes that made these edits, in order. A clone's inherited edits have none, and are skipped."""
    by_candidate = {change.candidate: change for change in store.changes.all("adopted", "rolled_back")}
    return [by_candidate[each] for each in edits if each in by_candidate]


def unstarted(store: Store) -> Documents[Unstarted]:
    """The versions that a worker has to build and start before they serve a turn."""
    return Documents(store.db, None, collections.VERSIONS_TO_START, Unstarted)


def start_before_use(store: Store, version: str, lacks: Change) -> None:
    if not store.versions.was_adopted(version):
        unstarted(store).put(version, Unstarted(change=lacks.id))


def end_stale_splits(store: Store) -> None:
    """End every canary and recheck after the incumbent changes, since their comparisons are out of date."""
    why = "The live version changed meanwhile."
    for watch in store.watches.running():
        if watch.kind != "probation":
            store.watches.update(watch, outcome="ended", why=why)
    for change in store.changes.all("canary"):
        store.changes.advance(change.id, state="running", reason=f"{why} It is rebased and tested again.")


def _live(store: Store, expected: str | None) -> str:
    if expected not in (None, live := store.incumbent()):
        raise BadInput(f"Version {live[:12]} is live now, so nothing was rolled back. Look again.")
    return live


def _move(store: Store, target: str, reason: str, blamed: Change | None = None) -> Rollback:
    """Make `target` live. Of the changes that it lacks, `blamed` or else the oldest gets `reason`."""
    replaced, changes = store.incumbent(), store.changes
    store.db.execute(update(agent).values(incumbent=target))
    store.db.execute(update(versions).where(versions.c.id == target).values(was_adopted=True))
    store.record.append(ROOT, RolledBack(version=target, replaced=replaced))
    in_force = store.versions.edits(target)
    lost = made_by(store, [each for each in store.versions.edits(replaced) if each not in in_force])
    for change in lost:
        under = None if change.id == (first := (blamed or lost[0]).id) else first
        why = f"Undone with {under}, which it was built on." if under else reason
        changes.conclude(change.id, "rolled_back", why, only_from=("adopted",), undone_with=under)
        if under is None:
            autonomy.narrow(store, change)
    for change in made_by(store, in_force):
        why = "Restored by the owner after a rollback."
        changes.conclude(change.id, "adopted", why, only_from=("rolled_back",), undone_with=None)
    end_stale_splits(store)
    # The harm may lie in what is left, so turns of the undone versions must not count towards its term.
    for watch in store.watches.running("probation"):
        store.watches.update(watch, opened_at=datetime.now(UTC), since=store.traffic.last_number())
    return Rollback(target, replaced, [change.id for change in lost])
