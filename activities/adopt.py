"""Activities that only use the store: pausing a change, checking its approval, adopting it and closing it."""

import asyncio
from dataclasses import dataclass

from temporalio import activity

from activities.batches import why_capped
from activities.payloads import ChangeRef, ChangeStatus, Ending, Look
from pawl.settings.policy import Policy
from pawl.store.changes import adoption, queueing
from pawl.store.changes.change import Change
from pawl.store.changes.controls import BEHIND, PAUSED
from pawl.store.changes.initiative.limits import HELD
from pawl.store.store import Store


class Outage(ChangeRef, frozen=True):
    cause: str
    at_its_cap: bool = False


@dataclass(frozen=True)
class AdoptActivities:
    store: Store
    policy: Policy
    searchable: bool = False

    @activity.defn
    async def look(self, ref: ChangeRef) -> Look:
        """Check before each step whether the change must wait: for the owner's pause, a limit or the queue."""
        changes, limits = self.store.changes, self.store.spend.limits
        with self.store.db.transaction():
            change = changes.get(ref.change)
            if held := change.state == "running" and self.store.controls.paused():
                changes.pause(change.id, "resume", PAUSED)
            # Once it has passed, its owner may be waiting for an approval to take effect.
            elif held := change.state == "running" and not change.passed and limits.holds(change.id):
                changes.pause(change.id, "initiative", HELD)
            elif held := queueing.is_behind(changes, change):
                changes.pause(change.id, "queue", BEHIND)
            elif change.paused or change.waits_for:
                changes.resume(change.id)
        return Look(held=held, searchable=self.searchable)

    @activity.defn
    async def hold_at_cap(self, ref: ChangeRef) -> ChangeStatus:
        return ChangeStatus.of(self.store.changes.pause(ref.change, *why_capped(self.store, ref.change)))

    @activity.defn
    async def hold_for_outage(self, outage: Outage) -> ChangeStatus:
        cause = self.store.failures.in_words(outage.cause)
        reason = f"{cause} It is paused meanwhile, and then goes on from where it was."
        with self.store.db.transaction():
            change = self.store.changes.pause(
                outage.change, "change_cap" if outage.at_its_cap else "outage", reason
            )
            if change.paused:
                self.store.notices.tell_once(f"{change.id} had to pause. `pawl show {change.id}` says why.")
        return ChangeStatus.of(change)

    @activity.defn
    async def check_approval(self, ref: ChangeRef) -> ChangeStatus:
        """Move on to adoption, or wait for the owner. Only the store counts: anyone can signal a workflow."""
        store, changes = self.store, self.store.changes
        with store.db.transaction():
            change = changes.get(ref.change)
            if not change.passed:
                return ChangeStatus.of(
                    changes.conclude(change.id, "failed", "Its trial ended without a verdict.")
                )
            why = adoption.why_ask(store, change, propose_only=self.policy.propose_only)
            # Nobody is asked about a candidate that is about to be rebased.
            if why is None or (change.state == "running" and change.base != store.incumbent()):
                return ChangeStatus.of(changes.advance(change.id, step="adopt", state="running"))
            by_command = change.installation and change.installation.call is None  # It shows all this itself.
            if change.state == "running" and not by_command:
                store.notices.tell(_asking(change, why))
            reason = f"{change.finding}. {why}"
            return ChangeStatus.of(
                changes.advance(change.id, step="approval", state="awaiting_approval", reason=reason)
            )

    @activity.defn
    async def adopt(self, ref: ChangeRef) -> ChangeStatus:
        """Adopt the change. It stays `running` if its base is stale, or if a pause or an expiry has just come."""
        change = await asyncio.to_thread(
            adoption.adopt, self.store, ref.change, propose_only=self.policy.propose_only
        )
        return ChangeStatus.of(change, held_back=change.base == self.store.incumbent())

    @activity.defn
    async def record(self, ending: Ending) -> ChangeStatus:
        with self.store.db.transaction():
            reason = self.store.failures.in_words(ending.reason)
            change = self.store.changes.conclude(ending.change, ending.state, reason)
            if change.state == "failed":
                self.store.campaigns.fail(change.id, ending.error_type, change.reason)
        await asyncio.to_thread(self.store.discard_scratch, change.id)
        return ChangeStatus.of(change)


def _asking(change: Change, why: str) -> str:
    read = f"Read it with `pawl show {change.id}`."
    if not (change.installation and change.is_owner_install):
        return f"{change.id} waits for you. {why} {read}"
    return "\n".join(
        [
            f"{change.id} waits for you. {change.goal} {change.finding}.",
            *(f"- {line}" for line in change.installation.shown()),
            *change.installation.needs.shown(),
            f"{read} Confirm it with `pawl approve {change.id}`.",
        ]
    )
