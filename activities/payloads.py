"""What travels through workflow histories. A new field needs a default, so that old histories still load."""

from pydantic import BaseModel

from substrate.changes import Change, State
from substrate.policy import Tier


class TurnRef(BaseModel, frozen=True):
    conversation: str
    turn: str


class RoundRef(TurnRef, frozen=True):
    round: int


class TurnFailure(TurnRef, frozen=True):
    reason: str


class ChangeRef(BaseModel, frozen=True):
    change: str


class QueuedChange(ChangeRef, frozen=True):
    own_source: bool = False


class Standing(BaseModel, frozen=True):
    """Where a change stands after a step. The store holds the rest."""

    state: State = "running"
    reason: str = ""
    tier: Tier | None = None
    paths: list[str] = []

    @classmethod
    def of(cls, change: Change) -> "Standing":
        return cls(state=change.state, reason=change.reason, tier=change.tier, paths=change.paths[:20])


class Ending(ChangeRef, frozen=True):
    """How to close the change if none of its steps has."""

    state: State
    reason: str


class RunRef(BaseModel, frozen=True):
    run: str
    change: str | None = None


class Progress(BaseModel, frozen=True):
    done: bool
    paused: bool = False
    summary: str = ""
