"""The owner's say in how changes are tested. The error budget is not among it."""

from datetime import timedelta
from typing import Literal

from pydantic import BaseModel, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator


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
