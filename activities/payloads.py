"""Arguments and results of activities. A new field needs a default, so that old workflow histories still load."""

from typing import Literal

from pydantic import BaseModel

from pawl.settings.policy import Tier
from pawl.store.changes.change import Change
from pawl.store.changes.states import State


class TurnRef(BaseModel, frozen=True):
    """A turn's id. The conversation's name is left out, to hide it from whoever can read Temporal."""

    turn: str


class RoundRef(TurnRef, frozen=True):
    round: int


class Sleep(BaseModel, frozen=True):
    """The turn goes on after this long, which may be no time, and so many rounds further on."""

    seconds: float
    rounds_done: int = 0


class TurnFailure(TurnRef, frozen=True):
    reason: str


class TaskRef(BaseModel, frozen=True):
    task: str


class FiringRef(TaskRef, frozen=True):
    firing: str


class ChangeRef(BaseModel, frozen=True):
    change: str


class QueuedChange(ChangeRef, frozen=True):
    own_source: bool = False
    trains: bool = False


class ChangeStatus(BaseModel, frozen=True):
    """Where a change stands after a step. The store holds the rest, such as its reason, which may quote anyone."""

    state: State = "running"
    tier: Tier | None = None
    paths: list[str] = []
    candidate: str | None = None
    held_back: bool = False
    """An adoption did not happen, for another cause than a stale base."""
    on_probation: bool = False
    unfinished: bool = False
    """The step stopped to report back, and is to be run again."""

    @classmethod
    def of(cls, change: Change, **facts: bool) -> "ChangeStatus":
        shown = change.model_dump(include={"state", "tier", "candidate"})
        return cls.model_validate({**shown, "paths": change.paths[:20], **facts})


class Look(BaseModel, frozen=True):
    held: bool
    searchable: bool
    """The namespace has Pawl's search attributes."""


class Ending(ChangeRef, frozen=True):
    """How to close the change if none of its steps has."""

    state: State
    reason: str
    error_type: str | None = None


Placement = Literal["anywhere", "handed_out", "here"]
"""Where a batch's episodes run. `handed_out` while earlier ones are still with the workers. `here` is in the batch."""


class RunRef(BaseModel, frozen=True):
    run: str
    change: str | None = None
    placement: Placement = "anywhere"


class EpisodeRef(BaseModel, frozen=True):
    """One case's episodes. Whoever can read Temporal must not learn which case it is, as it may be sealed."""

    key: str
    """The same for the same run and case."""
    job: str
    """Encrypted with a key from the record."""


class Handout(BaseModel, frozen=True):
    """The episodes that a batch wants run before the next, and those that it will probably want after them."""

    needed: list[EpisodeRef]
    ahead: list[EpisodeRef]
    lanes: int


class Progress(BaseModel, frozen=True):
    done: bool
    paused: bool = False
    summary: str = ""
    handout: Handout | None = None
