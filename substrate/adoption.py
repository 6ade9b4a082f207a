"""Moving the incumbent: approval, adoption and rollback. None of it needs a harness, a model or Temporal."""

from dataclasses import dataclass

from sqlalchemy import select, update

from substrate.changes import PROVED, Change
from substrate.errors import BadInput
from substrate.events import AnchorPinned, ChangeApproved, RolledBack, VersionAdopted
from substrate.record import ROOT
from substrate.schema import agent, versions
from substrate.store import Store


@dataclass(frozen=True)
class Rollback:
    version: str
    replaced: str
    undone: list[str]


def approve(store: Store, change_id: str, owner_token: str) -> Change:
    """Record the owner's approval of the change's present candidate.

    An inconclusive change has no workflow left to act on that, so it is adopted here, as unproven.
    """
    with store.db.transaction():
        store.check_owner(owner_token)
        change = store.changes.get(change_id)
        if change.own_source:
            raise BadInput(f"Pawl never adopts a change to its own source. Use `pawl export {change.id}`.")
        if change.state not in ("awaiting_approval", "inconclusive") or change.candidate is None:
            raise BadInput(
                f"{change.id} is {change.state}. Only a change that awaits approval or is inconclusive can be approved."
            )
        if change.state == "inconclusive" and change.base != store.incumbent():
            raise BadInput(
                f"The harness has changed since {change.id} was tested. Test it again: `pawl harness export DIR "
                f"--version {change.candidate[:12]}`, then `pawl improve --from DIR`."
            )
        store.record.append(change.id, ChangeApproved(candidate=change.candidate), key=_approval_key(change))
        store.record.anchor(change.id)
        if change.state == "inconclusive":
            _swap(store, change, "Adopted as unproven, on the owner's approval.")
        else:
            store.changes.advance(change.id, state="running", reason="Approved by the owner.")
    store.sync_git()
    return store.changes.get(change_id)


def is_cleared(store: Store, change: Change) -> bool:
    """Whether the change has all that its tier needs. An approval holds for one candidate only."""
    approved = store.record.find(change.id, _approval_key(change)) is not None
    return change.verdict == "better" and (change.tier == "low" or approved)


def adopt(store: Store, change_id: str) -> Change:
    """Make the tested candidate the incumbent, if the change is cleared and its base still is the incumbent."""
    with store.db.transaction():
        change = store.changes.get(change_id)
        if change.state == "running" and is_cleared(store, change) and change.base == store.incumbent():
            approval = "" if change.tier == "low" else ", and approved by the owner"
            _swap(store, change, f"{PROVED[change.claim]}{approval}.")
    store.sync_git()
    return store.changes.get(change_id)


def roll_back(store: Store, version: str | None = None) -> Rollback:
    """Restore a formerly adopted version, by default the one that the incumbent was built on."""
    with store.db.transaction():
        replaced = store.incumbent()
        target = _rollback_target(store, replaced, version)
        store.db.execute(update(agent).values(incumbent=target))
        store.record.append(ROOT, RolledBack(version=target, replaced=replaced))
        in_force, undone = set(store.versions.lineage(target)), []
        for change in store.changes.all("adopted", "rolled_back"):
            if change.candidate in in_force:
                reason = "Restored by the owner after a rollback."
                store.changes.conclude(change.id, "adopted", reason, only_from=("rolled_back",))
            elif change.state == "adopted":
                reason = "Adopted, then rolled back by the owner."
                undone.append(
                    store.changes.conclude(change.id, "rolled_back", reason, only_from=("adopted",)).id
                )
    store.sync_git()
    return Rollback(target, replaced, undone)


def fall_back(store: Store, why: str) -> bool:
    """Withdraw every version that has not yet held in live use. Returns whether there was one."""
    if len(store.versions.lineage(store.incumbent())) == 1:
        return False
    store.notices.tell(f"Version {roll_back(store).replaced[:12]} was rolled back: {why}")
    return True


def _rollback_target(store: Store, incumbent: str, version: str | None) -> str:
    if version is None:
        earlier = store.versions.lineage(incumbent)[1:]
        if not earlier:
            raise BadInput("The seed harness is live, so there is nothing to roll back.")
        return earlier[0]
    target = _formerly_adopted(store, version)
    if target == incumbent:
        raise BadInput(f"Version {target[:12]} is already live. `pawl versions` lists the others.")
    return target


def pin_anchor(store: Store, version: str) -> None:
    with store.db.transaction():
        anchor = _formerly_adopted(store, version)
        store.db.execute(update(agent).values(anchor=anchor))
        store.record.append(ROOT, AnchorPinned(version=anchor))


def _formerly_adopted(store: Store, prefix: str) -> str:
    version = store.versions.resolve(prefix)
    if not store.db.value(select(versions.c.was_adopted).where(versions.c.id == version)):
        raise BadInput(f"Version {version[:12]} was never adopted. `pawl versions` lists those that were.")
    return version


def _swap(store: Store, change: Change, reason: str) -> None:
    assert change.candidate is not None
    store.db.execute(update(agent).values(incumbent=change.candidate))
    store.db.execute(update(versions).where(versions.c.id == change.candidate).values(was_adopted=True))
    store.record.append(
        ROOT, VersionAdopted(version=change.candidate, replaced=change.base, change=change.id)
    )
    store.changes.conclude(change.id, "adopted", reason, only_from=(change.state,))


def _approval_key(change: Change) -> str:
    return f"approval:{change.candidate}"
