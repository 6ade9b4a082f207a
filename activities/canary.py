"""Activities that try a version on real use: the shadow run, the canary, and the probation after an adoption."""

import asyncio
import contextlib
import functools
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from temporalio import activity

from activities.batches import batch
from activities.payloads import ChangeRef, ChangeStatus, Progress, RunRef
from evals.canary.review import review_watch
from evals.canary.shadow import plan_shadow, run_shadow
from pawl.agent.context import Runtime
from pawl.settings.changes import CanarySettings
from pawl.settings.policy import Policy
from pawl.store.changes import adoption
from pawl.store.changes.change import PROVED, Change
from pawl.store.changes.watches import Watch

LOOK_SECONDS = 0.25
RENEWALS_A_LEASE = 3
REPORT_SECONDS = 600
"""The longest that one activity holds the lease. One for each renewal would make a long history of a week."""


@dataclass(frozen=True)
class CanaryActivities:
    runtime: Runtime
    policy: Policy
    terms: CanarySettings
    parallel: int

    @activity.defn
    async def plan_shadow(self, ref: ChangeRef) -> RunRef | None:
        store = self.runtime.store
        with store.db.transaction():
            change = store.changes.get(ref.change)
            if change.shadow or not self._is_due(change):
                return None
            if not (run := plan_shadow(store, change, self.terms)):
                return None
            store.changes.advance(change.id, step="shadow", reason="Answering recent turns again, in shadow.")
        return RunRef(run=run, change=change.id)

    @activity.defn
    async def run_shadow_batch(self, ref: RunRef) -> Progress:
        return await batch(
            self.runtime, ref, functools.partial(run_shadow, self.runtime, ref.run, self.parallel)
        )

    @activity.defn
    async def begin_canary(self, ref: ChangeRef) -> ChangeStatus:
        """Start the canary if one is due. Under `propose_only` none starts, as the owner must be asked first."""
        store = self.runtime.store
        with store.db.transaction():
            change = store.changes.get(ref.change)
            if self._is_due(change) and not (self.policy.propose_only or change.to_confirm):
                store.changes.advance(ref.change, step="canary", state="canary")
                self._claim(ref.change)
            return ChangeStatus.of(store.changes.get(ref.change))

    @activity.defn
    async def hold_canary(self, ref: ChangeRef) -> Progress:
        """Renew the lease until the canary ends. If the workflow goes, this is cancelled and the lease lapses."""
        store, until = self.runtime.store, time.monotonic() + REPORT_SECONDS
        while watch := self._claim(ref.change):
            if time.monotonic() > until or activity.is_worker_shutdown():
                return Progress(done=False, summary=_summary(watch))
            renew_at = time.monotonic() + self.terms.lease_seconds / RENEWALS_A_LEASE
            while time.monotonic() < renew_at and store.changes.get(ref.change).state == "canary":
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(activity.wait_for_worker_shutdown(), LOOK_SECONDS)
                    break
        change = store.changes.get(ref.change)
        return Progress(
            done=change.state != "canary", paused=True, summary="Waiting for a share of the turns"
        )

    @activity.defn
    async def review_probation(self, ref: ChangeRef) -> ChangeStatus:
        """Review the change's watches for deadlines. Turns and ratings trigger their own reviews as they come."""
        store = self.runtime.store
        with store.db.transaction():
            for watch in store.watches.of(ref.change):
                if watch.outcome is None and watch.kind == "probation":
                    store.watches.update(watch, terms=self.terms)
            for watch in reversed(store.watches.of(ref.change)):
                review_watch(store, watch.id)
            watched = any(watch.outcome is None for watch in store.watches.of(ref.change))
            return ChangeStatus.of(store.changes.get(ref.change), on_probation=watched)

    def _is_due(self, change: Change) -> bool:
        store = self.runtime.store
        proved = (change.state, change.verdict, change.base) == ("running", "better", store.incumbent())
        return proved and not change.is_past("shadow") and adoption.needs_canary(store, change)

    def _claim(self, change_id: str) -> Watch | None:
        """Open the change's canary or renew its lease. None if it has ended, or another one has the traffic."""
        store = self.runtime.store
        with store.db.transaction():
            if (change := store.changes.get(change_id)).state != "canary":
                return None
            if self.policy.propose_only:  # It was set while the canary ran.
                store.watches.end_all_of(change.id, "Pawl was set to propose only.")
                store.changes.advance(change.id, state="running")
                return None
            assert change.base and change.candidate
            running = store.watches.running("canary")
            watch = (
                running[0]
                if running
                else store.watches.open("canary", change.id, change.candidate, change.base, self.terms)
            )
            if watch.change != change.id:
                reason = f"{PROVED[change.claim]}. It waits for the canary of {watch.change} to end."
                store.changes.advance(change.id, reason=reason)
                return None
            store.changes.advance(
                change.id, reason=f"{PROVED[change.claim]}. It answers a share of live turns."
            )
            # Units that were drawn by turn cannot be counted by conversation. The other terms may change.
            terms = self.terms.model_copy(update={"unit": watch.terms.unit})
            lease_until = datetime.now(UTC) + timedelta(seconds=terms.lease_seconds)
            store.watches.update(watch, terms=terms, lease_until=lease_until)
            watch = review_watch(store, watch.id)
            return None if watch.outcome else watch


def _summary(watch: Watch) -> str:
    return (
        f"It has {watch.share:.0%} of the traffic, and has served {watch.reading.version.turns} of at least "
        f"{watch.terms.min_turns} turns. The deadline is {watch.deadline:%F %H:%M} UTC."
    )
