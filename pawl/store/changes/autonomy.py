"""Autonomy by tier: a good track record suggests more, only the owner grants it, and a rollback takes it back."""

from typing import Literal

from pydantic import BaseModel

from pawl.settings.policy import Tier
from pawl.store.changes.change import Change
from pawl.store.changes.controls import DEFAULT_NEEDS, LEVELS, Needs
from pawl.store.record.events import AutonomySet
from pawl.store.store import Store

HELD_TO_SUGGEST = 5
"""Changes in a row that must pass probation. Were a third of them bad, about one such run in eight would pass."""

Fate = Literal["held", "rolled_back", "on_probation"]


class TierRecord(BaseModel, frozen=True):
    needs: Needs
    held: int
    rolled_back: int
    on_probation: int
    suggested: Needs | None


def records(store: Store) -> dict[Tier, TierRecord]:
    fates: dict[Tier, list[Fate]] = {tier: [] for tier in DEFAULT_NEEDS}
    for change in store.changes.all("adopted", "rolled_back"):
        if change.tier in fates and (fate := _fate(store, change)):
            fates[change.tier].append(fate)
    return {tier: _record(tier, store.controls.needs(tier), each) for tier, each in fates.items()}


def grant(store: Store, tier: Tier, needs: Needs, owner_token: str) -> None:
    store.check_owner(owner_token)
    store.controls.order(AutonomySet(tier=tier, needs=needs))


def narrow(store: Store, change: Change) -> None:
    """After a rollback, take back one step of what the owner has granted to the change's tier."""
    assert change.tier is not None
    level = LEVELS.index(store.controls.needs(change.tier))
    if level > LEVELS.index(DEFAULT_NEEDS[change.tier]):
        needs = LEVELS[level - 1]
        store.controls.order(AutonomySet(tier=change.tier, needs=needs, after_rollback_of=change.id))
        store.notices.tell(
            f"As {change.id} was rolled back, {change.tier}-tier changes need "
            f"{'your approval' if needs == 'approval' else 'a canary'} again. `pawl autonomy` can change that."
        )


def _fate(store: Store, change: Change) -> Fate | None:
    """How its probation went. None if it was stopped in its canary or undone with another: neither tests autonomy."""
    probation = next((watch for watch in store.watches.of(change.id) if watch.kind == "probation"), None)
    if probation is None or change.undone_with:
        return None
    if change.state == "rolled_back":
        return "rolled_back"
    return "on_probation" if probation.outcome is None else "held" if probation.outcome == "passed" else None


def _record(tier: Tier, needs: Needs, fates: list[Fate]) -> TierRecord:
    settled = [fate for fate in fates if fate != "on_probation"]
    # Each step beyond the default takes a longer run, so that one run does not earn two steps.
    run = HELD_TO_SUGGEST * (1 + max(0, LEVELS.index(needs) - LEVELS.index(DEFAULT_NEEDS[tier])))
    earned = needs != LEVELS[-1] and settled[-run:] == ["held"] * run
    return TierRecord(
        needs=needs,
        held=fates.count("held"),
        rolled_back=fates.count("rolled_back"),
        on_probation=fates.count("on_probation"),
        suggested=LEVELS[LEVELS.index(needs) + 1] if earned else None,
    )
