"""The owner's say in how proposals are written and chosen."""

from typing import Literal

from pydantic import BaseModel, Field


class ProposerSettings(BaseModel, frozen=True, extra="forbid"):
    strategy: Literal["auto", "coding_agent", "one_file"] = "auto"
    candidates: int = Field(default=3, ge=1, le=8)
    contest_cases: int = Field(default=4, ge=1, le=32)
    """In the first heat. Each later one doubles it."""
    practice_episodes: int = Field(default=9, ge=0, le=200)
    """What the proposer may run itself, for each candidate."""
