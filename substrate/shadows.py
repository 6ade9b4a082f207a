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
