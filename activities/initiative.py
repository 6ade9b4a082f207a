"""Activities of the loop that improves the agent on its own initiative. All of its state is in the store."""

import asyncio
import contextlib
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, Protocol

from pydantic import BaseModel
from temporalio import activity

from activities.batches import BATCH_SECONDS, drop_withdrawn_examples
from activities.episodes import Cluster, handout_of, pool_for
from activities.payloads import Handout, Placement
from evals.episodes import evaluations, results
from evals.episodes.jobs import JobsWanted, Unfinished
from pawl.agent.context import Runtime
from pawl.base.errors import InitiativeHeld, SpendRefused
from pawl.improve.agenda import Agenda
from pawl.settings.changes import GateSettings
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.controls import PAUSED
from pawl.store.changes.initiative import digest, pace
from pawl.store.changes.initiative.campaigns import AMBIENT, Attempt, Campaign, End, Outcome
from pawl.store.changes.initiative.limits import Hold
from pawl.store.changes.procedures import procedures
from pawl.store.changes.states import OPEN
from pawl.store.store import Store

IDLE = timedelta(minutes=15)
SOON = timedelta(minutes=1)
MOST_WAITING = 2
"""The most changes in a canary or waiting for the owner. Each adoption sends the others back to the gate."""
ERRORS_TO_STOP = 2
LOOK_SECONDS, FOLLOW_SECONDS = 0.1, 3600


class Control(Cluster, Protocol):
    async def enqueue_change(self, change_id: str) -> None: ...

    async def wake_change(self, change_id: str) -> None: ...

    async def release_queue(self, change_id: str) -> None: ...


class CampaignRef(BaseModel, frozen=True):
    campaign: str


class AttemptRef(CampaignRef, frozen=True):
    attempt: str
    placement: Placement = "anywhere"


class Setback(CampaignRef, frozen=True):
    reason: str


class Plan(BaseModel, frozen=True):
    do: Literal["measure", "write_cases", "change", "rest", "stop"]
    attempt: str = ""
    seconds: float = 0
    why: str = ""
    """The reason for a rest, in fixed words that quote no turn and no case."""


@dataclass(frozen=True)
class InitiativeActivities:
    runtime: Runtime
    gate: GateSettings
    control: Control

    @property
    def store(self) -> Store:
        return self.runtime.store

    @activity.defn
    async def plan_step(self, ref: CampaignRef) -> Plan:
        """Take note of how the last attempt ended, and say what to do now. It calls no model."""
        campaigns, now = self.store.campaigns, datetime.now(UTC)
        while (attempt := campaigns.in_hand(ref.campaign)) and self._settle(attempt):
            pass
        if (campaign := campaigns.get(ref.campaign)).end:
            return Plan(do="stop")
        if campaign.id == AMBIENT:
            digest.send_if_due(self.store, now)
            if hold := self._hold(attempt, now):
                return await self._rest(hold, attempt, now)
        elif end := self._end(campaign, attempt):
            return self._stop(campaign, end, attempt)
        has_trainer = any(each.trains for each in await self.control.workers("training"))
        if attempt := attempt or await Agenda(self.runtime, self.gate, campaign, has_trainer).begin_next():
            campaigns.update(campaign.id, doing=f"Working on {attempt.id}. {attempt.summary}", until=None)
            return Plan(do=attempt.kind, attempt=attempt.id)
        if campaign.id == AMBIENT:
            return await self._rest(Hold("Nothing to do."), None, now)
        return self._stop(campaign, "nothing_to_do", None)

    @activity.defn
    async def measure_practice(self, ref: AttemptRef) -> Handout | None:
        """Run or hand out one batch of practice cases, so that the loop plans again between batches."""
        campaigns, parallel = self.store.campaigns, self.gate.parallel
        await drop_withdrawn_examples(self.store)
        pool = await pool_for(self.control, ref.placement, parallel)
        try:
            await evaluations.run(self.runtime, ref.attempt, parallel, time.monotonic() + BATCH_SECONDS, pool)
        except JobsWanted as wanted:
            return handout_of(self.store, wanted)
        except (Unfinished, InitiativeHeld):
            return None
        except SpendRefused as refusal:
            campaigns.fail(ref.attempt, type(refusal).__name__, f"Practice cases were left. {refusal}")
            return None
        done = results.finished(self.store, ref.attempt).values()
        failed = sum(each.failed for each in done)
        campaigns.conclude(ref.attempt, "gain", f"Ran {len(done)} practice cases, of which {failed} failed.")
        return None

    @activity.defn
    async def follow_change(self, ref: AttemptRef) -> bool:
        """Queue the change and wait until it ends or pauses. True means rest, for a daily cap or an outage."""
        changes, deadline = self.store.changes, time.monotonic() + FOLLOW_SECONDS
        if (change := changes.get(ref.attempt)).step == "queued":
            await self.control.enqueue_change(change.id)
        if change.paused:
            changes.resume(change.id)
            await self.control.wake_change(change.id)
        while (change := changes.get(ref.attempt)).state == "running" and not change.paused:
            if time.monotonic() > deadline or activity.is_worker_shutdown():
                break
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(activity.wait_for_worker_shutdown(), LOOK_SECONDS)
        if waits := change.state == "running" and change.paused:
            await self.control.release_queue(change.id)
        attempt = self.store.campaigns.in_hand(ref.campaign)
        waits = waits and ref.campaign == AMBIENT and change.waits_for != "change_cap"
        if rests := waits and not self._hold(attempt, datetime.now(UTC)):
            why = (
                "waits for room under a daily spend cap."
                if change.waits_for == "initiative"
                else f"waits. {change.reason}"
            )
            self.store.campaigns.update(AMBIENT, doing=f"{change.id} {why}")
        return rests

    @activity.defn
    async def note_setback(self, setback: Setback) -> bool:
        """Record that a step kept failing. Returns whether the loop should rest before its next."""
        campaigns, reason = self.store.campaigns, self.store.failures.in_words(setback.reason)
        if (attempt := campaigns.in_hand(setback.campaign)) and attempt.kind != "change":
            self._abandon(attempt, "error", reason)
            return False
        ambient = setback.campaign == AMBIENT
        campaigns.update(setback.campaign, doing=reason, end=None if ambient else "failures")
        return ambient

    def _settle(self, attempt: Attempt) -> bool:
        """Record the attempt's outcome if its work has ended. Returns whether it has."""
        store, campaigns = self.store, self.store.campaigns
        if attempt.kind == "change":
            if (change := store.changes.get(attempt.id)).state == "running":
                if left := change.paused and change.waits_for == "change_cap":  # It waits for the owner.
                    campaigns.conclude(attempt.id, "error", change.reason)
                return left
            outcomes: dict[str, Outcome] = {"failed": "error", "cancelled": "no_gain"}
            gained = change.state in (*OPEN, "adopted")
            campaigns.conclude(
                attempt.id, "gain" if gained else outcomes.get(change.state, "no_gain"), change.reason
            )
            return True
        if attempt.kind == "measure" or (request := Complaints(store).get(attempt.id)).state == "writing":
            return False
        outcomes = {"failed": "error", "unwritable": "no_gain"}
        told = "Wrote no cases." if request.suite is None else "Wrote model-labelled cases."
        campaigns.conclude(attempt.id, outcomes.get(request.state, "gain"), f"{told} {request.reason}")
        return True

    def _hold(self, in_hand: Attempt | None, now: datetime) -> Hold | None:
        store = self.store
        if store.controls.paused():
            return Hold(PAUSED)
        if (hold := store.spend.limits.hold(now)) or in_hand:
            return hold
        if self._too_many_wait():
            return Hold(f"{MOST_WAITING} changes wait for you or for traffic. `pawl changes` lists them.")
        return pace.back_off(store.campaigns.attempts(AMBIENT), store.campaigns.orders().given_at, now)

    def _end(self, campaign: Campaign, in_hand: Attempt | None) -> End | None:
        """Why a campaign that the owner started must end, if so. It stops where the background loop would wait."""
        store = self.store
        if store.controls.paused():
            return "paused"
        if in_hand:
            if in_hand.kind != "change" or not (change := store.changes.get(in_hand.id)).paused:
                return None
            return "daily_cap" if change.waits_for == "daily_cap" else "failures"
        made = store.campaigns.attempts(campaign.id)
        outcomes = [each.outcome for each in made]
        spent = store.spend.limits.tab(campaign.id).usd
        if outcomes[-1:] == ["capped"]:
            return "daily_cap"
        if spent and campaign.budget_usd is not None and spent >= campaign.budget_usd:
            return "budget"
        if outcomes[-ERRORS_TO_STOP:] == ["error"] * ERRORS_TO_STOP:
            return "failures"
        if campaign.rounds is not None and sum(each.kind == "change" for each in made) >= campaign.rounds:
            return "rounds"
        return "waiting" if self._too_many_wait() else None

    def _too_many_wait(self) -> bool:
        waiting = self.store.changes.all("canary", "awaiting_approval")
        return sum(bool(self.store.campaigns.attempt_of(each.id)) for each in waiting) >= MOST_WAITING

    async def _rest(self, hold: Hold, in_hand: Attempt | None, now: datetime) -> Plan:
        self.store.campaigns.update(AMBIENT, doing=hold.why, until=hold.until)
        if in_hand and in_hand.kind == "change":
            await self.control.release_queue(in_hand.id)
        # Wake before the hold ends, since a change may leave its canary and be due a digest.
        longest = SOON if in_hand and not hold.until else IDLE
        wait = min(hold.until - now, longest) if hold.until else longest
        return Plan(do="rest", seconds=max(wait.total_seconds(), 1), why=hold.why)

    def _stop(self, campaign: Campaign, end: End, in_hand: Attempt | None) -> Plan:
        """End the campaign. Its current change stays open, and goes on within the same budget when it can."""
        with self.store.db.transaction():
            if in_hand:
                self._abandon(in_hand, "interrupted", "It was stopped.")
            self.store.campaigns.update(campaign.id, end=end)
            # An offer may have been accepted with a button, where nobody follows the campaign.
            if procedures(self.store).get(campaign.weakness or "") and (
                made := self.store.campaigns.attempts(campaign.id)
            ):
                self.store.notices.tell(digest.text(self.store, made, sealed=False))
        return Plan(do="stop")

    def _abandon(self, attempt: Attempt, outcome: Outcome, reason: str) -> None:
        with self.store.db.transaction():
            self.store.campaigns.conclude(attempt.id, outcome, reason)
            if attempt.kind == "write_cases":
                Complaints(self.store).advance(attempt.id, reason, state="failed")
