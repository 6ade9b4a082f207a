"""The owner's say in how changes are tested. The error budget is not among it."""

from datetime import timedelta
from typing import Literal

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveInt


class GateSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True):
    thorough: bool = False
    starter: bool = True
    auditor: Literal["on", "off"] = "on"
    parallel: PositiveInt = Field(default=4, le=64)
    practice_cases: PositiveInt = 60
    generated_cases: PositiveInt = Field(default=400, le=5000)
    regression_cases: NonNegativeInt = 40
    sealed_uses: PositiveInt = 20
    keep_days: NonNegativeFloat = Field(default=7, le=365)
    cost_ceiling: float = Field(default=4, ge=1)
    anchor_cost_ceiling: float = Field(default=8, ge=1)
    slack_seconds: NonNegativeFloat = 10
    """Latency below this is never held against a candidate: short episodes vary too much."""

    @property
    def keep(self) -> timedelta:
        return timedelta(days=self.keep_days)
