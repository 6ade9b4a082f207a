"""The sections on self-change: `gate`, `proposer` and `canary`. The gate's error budget is not a setting."""

from datetime import timedelta
from typing import Literal

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator

MAX_SHARE = 0.25


class CanarySettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    unit: Literal["turn", "conversation"] = "turn"
    first_share: float = Field(default=0.1, gt=0, le=MAX_SHARE)
    share: float = Field(default=MAX_SHARE, gt=0, le=MAX_SHARE)
    min_turns: PositiveInt = Field(default=15, le=200)
    days: float = Field(default=7, gt=0, le=14)
    probation_days: float = Field(default=14, gt=0, le=365)
    probation_turns: PositiveInt = Field(default=300, le=2000)
    cost_ceiling: float = Field(default=3, gt=1)
    shadow_turns: int = Field(default=6, ge=0, le=50)
    lease_seconds: float = Field(default=15, ge=1, le=600)


class GateSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True):
    """The owner's say in how changes are tested. The error budget is not among it."""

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
    locale: str | None = None
    """The owner's. By default this machine's."""

    @field_validator("locale")
    @classmethod
    def _is_a_locale(cls, given: str | None) -> str | None:
        if given is not None and not _known(given := given.replace("-", "_")):
            raise ValueError(f"{given!r} is not a locale. Write one such as en_GB or de_DE")
        return given

    @property
    def owners_locale(self) -> str:
        from babel import default_locale

        return self.locale or (name if _known(name := default_locale("LC_NUMERIC") or "") else "en")

    @property
    def keep(self) -> timedelta:
        return timedelta(days=self.keep_days)


def _known(locale: str) -> bool:
    from babel import localedata  # Not on every command's path.

    return localedata.exists(locale)


class ProposerSettings(BaseModel, frozen=True, extra="forbid"):
    """The owner's say in how proposals are written and chosen."""

    strategy: Literal["auto", "coding_agent", "one_file"] = "auto"
    candidates: int = Field(default=3, ge=1, le=8)
    contest_cases: int = Field(default=4, ge=1, le=32)
    """In the first heat. Each later one doubles it."""
    practice_episodes: int = Field(default=9, ge=0, le=200)
    """What the proposer may run itself, for each candidate."""
