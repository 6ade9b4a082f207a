"""Starts and stops a campaign, which is one run of the self-improvement loop, and reports its outcome."""

from collections.abc import Awaitable, Callable, Sequence

from pawl.base.errors import NotReady
from pawl.service.operations import Pawl
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.controls import PAUSED
from pawl.store.changes.initiative import digest
from pawl.store.changes.initiative.campaigns import Campaign, End
from pawl.store.changes.weaknesses import Surface
from pawl.store.record.chain import new_id
from pawl.store.store import Store
from workers.temporal.control import TemporalControl

ENDS: dict[End, str] = {
    "rounds": "Its rounds are used.",
    "budget": "It reached its budget: the next model call could have passed it.",
    "nothing_to_do": "It has nothing left to try. It learns from your ratings and your suites; see `pawl weaknesses`.",
    "waiting": "Changes wait for you or for traffic, so it starts no more. `pawl changes` lists them.",
    "paused": PAUSED,
    "daily_cap": "It reached a daily spend cap; see `pawl spend`. A change in hand goes on once there is room.",
    "failures": "It stopped after errors.",
    "stopped": "It was stopped.",
}
STOPPED = "Stopped by the owner."


async def begin(
    agent: Pawl,
    rounds: int | None,
    budget_usd: float | None = None,
    weakness: str | None = None,
    surface: Surface | None = None,
    suites: Sequence[str] = (),
) -> Campaign:
    if agent.store.controls.paused():
        raise NotReady("Self-change is paused, so nothing was started. Run `pawl resume` first.")
    campaign = Campaign(
        id=f"improve-{new_id()}",
        rounds=rounds,
        budget_usd=budget_usd,
        weakness=weakness,
        surface=surface,
        suites=list(suites),
    )
    agent.store.campaigns.begin(campaign)
    await agent.control.wake_campaign(campaign.id)
    return campaign


def stop(store: Store, name: str) -> Callable[[TemporalControl], Awaitable[None]]:
    """End the campaign and its attempt, unless that has passed the gate. Returns the signal for Temporal."""
    with store.db.transaction():
        store.campaigns.update(name, end="stopped")
        if (attempt := store.campaigns.in_hand(name)) is not None:
            store.campaigns.conclude(attempt.id, "interrupted", STOPPED)
            if attempt.kind == "change" and not store.changes.get(attempt.id).passed:
                store.changes.conclude(attempt.id, "cancelled", STOPPED)
            elif attempt.kind == "change":
                attempt = None
            elif attempt.kind == "write_cases":
                Complaints(store).advance(attempt.id, STOPPED, state="failed")

    async def cancel(control: TemporalControl) -> None:
        if attempt:
            await control.cancel(attempt.id)
        await control.cancel(control.campaign_id(name))

    return cancel


def outcome(store: Store, campaign: Campaign) -> tuple[dict[str, object], str]:
    """The digest of a campaign in the foreground, as JSON and as text."""
    attempts = store.campaigns.attempts(campaign.id)
    why = ENDS[campaign.end] if campaign.end else "It goes on in the background. `pawl initiative` shows it."
    if campaign.end == "failures":
        errors = [each.detail for each in attempts[-1:] if each.outcome == "error"]
        why = f"{why} {errors[0] if errors else campaign.doing}"
    facts = {"id": campaign.id, "stopped": campaign.end, "reason": why, **digest.facts(store, attempts)}
    failure = {"error": why} if campaign.end == "failures" else {}
    text = f"{digest.text(store, attempts, sealed=True)}\n{why}" if attempts else why
    return {**facts, "version": store.incumbent(), **failure}, text
