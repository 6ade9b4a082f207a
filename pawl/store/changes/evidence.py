"""What a shadow run found: recent real turns, answered again by the incumbent and by the candidate."""

from typing import Literal

from pydantic import BaseModel, Field


class Answer(BaseModel, frozen=True):
    text: str = Field(description="The reply, or why there was none.")
    failed: bool
    tokens: int = Field(description="With output weighted as it is priced.")
    cost_usd: float
    seconds: float


class Comparison(BaseModel, frozen=True):
    turn: str
    request: str
    incumbent: Answer
    candidate: Answer
    preferred: Literal["incumbent", "candidate"] | None = Field(
        default=None, description="By a judge that was not told which is which, and said so in both orders."
    )


class Shadow(BaseModel, frozen=True):
    turns: list[Comparison] = []
    doubt: str | None = Field(
        default=None, description="Why the owner should decide, whatever the canary says."
    )


class Contestant(BaseModel, frozen=True):
    """Every figure is of practice cases, so the agent may read it."""

    number: int = Field(description="From 1, in the order in which they were written.")
    summary: str = Field(description="What its proposer said of it.")
    tree: str | None = Field(
        default=None, description="Artifact: its files, as a `Snapshot`. None if nothing was edited."
    )
    paths: list[str] = []
    flaw: str | None = Field(default=None, description="Why it did not compete.")
    same_as: int | None = Field(default=None, description="An earlier one that competes in its place.")
    cases: int = Field(default=0, description="How many it was run on before it won or was dropped.")
    passed: int = 0
    incumbent_passed: int = Field(default=0, description="Of the same cases.")
    chosen: bool = False

    @property
    def competes(self) -> bool:
        return self.tree is not None and self.flaw is None and self.same_as is None


class Offer(BaseModel, frozen=True):
    """The agent reads this, so it holds nothing of how the change did at the clone."""

    clone: str = Field(description="The clone's id.")
    name: str
    change: str = Field(description="Its id in the clone's record.")

    def __str__(self) -> str:
        return f"{self.change} of the clone {self.name} ({self.clone})"
