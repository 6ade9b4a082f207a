"""What a run is asked to do."""

from typing import Literal

from pydantic import BaseModel, Field


class Terms(BaseModel, frozen=True, allow_inf_nan=False):
    database: Literal["postgres", "sqlite"]
    seed: int = 1
    faults: int = Field(default=105, ge=1, le=1000)
    gap: float = Field(default=6, gt=0, le=600, description="Mean seconds between two faults.")
    workers: int = Field(default=2, ge=1, le=8)
