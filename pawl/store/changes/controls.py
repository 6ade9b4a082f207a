"""The owner's controls on self-change: whether it is paused, and what each tier needs to be adopted."""

from typing import Literal, get_args

from pawl.settings.policy import Tier
from pawl.store.record.chain import Record
from pawl.store.record.events import AutonomySet, PauseSet

STREAM = "controls"
PAUSED = "Self-change is paused. It goes on after `pawl resume`."
BEHIND = "Waiting for the change that began during its pause."

Needs = Literal["approval", "canary", "gate"]
"""The last check on the way to adoption, from the least autonomy to the most."""
LEVELS: tuple[Needs, ...] = get_args(Needs)
DEFAULT_NEEDS: dict[Tier, Needs] = {"low": "gate", "medium": "canary", "high": "approval"}


class Controls:
    def __init__(self, record: Record) -> None:
        self._record = record

    def paused(self) -> bool:
        last = self._record.latest(STREAM, ["pause_set"], limit=1)
        return any(isinstance(event.payload, PauseSet) and event.payload.paused for event in last)

    def needs(self, tier: Tier) -> Needs:
        for event in reversed(self._record.read(STREAM)):
            if isinstance(event.payload, AutonomySet) and event.payload.tier == tier:
                return event.payload.needs
        return DEFAULT_NEEDS[tier]

    def order(self, order: PauseSet | AutonomySet) -> None:
        self._record.publish(STREAM, order)
