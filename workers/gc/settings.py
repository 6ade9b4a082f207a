"""How long Pawl keeps what nothing depends on."""

from pydantic import BaseModel, Field


class GcSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    auto: bool = True
    episode_days: float = Field(default=30, ge=1, le=36_500)
    adapter_days: float = Field(default=30, ge=1, le=36_500)
    delivery_days: float = Field(default=30, ge=1, le=36_500)
    restore_point_days: float = Field(default=30, ge=1, le=36_500)
    checkout_days: float = Field(default=7, ge=1, le=36_500)
