"""The `spend` section: the caps, and what models cost."""

import re
from typing import Literal, get_args

from pydantic import BaseModel, Field, NonNegativeFloat, model_validator

from pawl.base.messages import Usage

MICRO = 1_000_000
CACHE_WRITE_FACTOR = 1.25

Purpose = Literal["chat", "improvement", "scheduled", "guests", "hearing"]
PURPOSES: tuple[Purpose, ...] = get_args(Purpose)


class Price(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    """As `input` unless given."""

    def cost_usd(self, usage: Usage) -> float:
        cache_read = self.input if self.cache_read is None else self.cache_read
        return (
            (usage.input_tokens + usage.cache_write_tokens * CACHE_WRITE_FACTOR) * self.input
            + usage.cache_read_tokens * cache_read
            + usage.output_tokens * self.output
        ) / MICRO


FREE = Price(input=0, output=0)

# Where published figures differ, the higher one.
LISTED_PRICES = {
    "claude-opus-5-6": Price(input=4, output=20, cache_read=0.2),
    "claude-opus-5-5": Price(input=4, output=20, cache_read=0.2),
    "claude-sonnet-5-6": Price(input=2, output=10, cache_read=0.2),
    "claude-sonnet-5-5": Price(input=2, output=10, cache_read=0.2),
    "claude-haiku-5-5": Price(input=0.5, output=2.5, cache_read=0.05),
}
_ONLY_FOR_SALE = re.compile(r"\b(claude|gemini|gpt-\d)")


def known_price(model: str, *, on_loopback: bool) -> Price | None:
    """Gateways add a vendor, a region or a date to a model's name, and one may well be on loopback."""
    name = re.sub(r"[^a-z0-9]+", "-", model.lower())
    for listed, price in LISTED_PRICES.items():
        if re.search(rf"\b{listed}(-\d{{8}}|-latest|-v\d+(-\d+)?)*$", name):
            return price
    if not on_loopback:
        return None
    return (
        max(LISTED_PRICES.values(), key=lambda price: price.output) if _ONLY_FOR_SALE.search(name) else FREE
    )


class SpendSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    daily_usd: NonNegativeFloat = 5.0
    change_usd: NonNegativeFloat = 10.0
    improvement_share: NonNegativeFloat = 0.5
    scheduled_share: NonNegativeFloat = 0.2
    guests_share: NonNegativeFloat = 0.1
    hearing_share: float = Field(default=0.1, ge=0, le=1, description="It comes out of what chat may use.")
    prices: dict[str, Price] = {}

    @model_validator(mode="after")
    def _shares_fit_the_day(self) -> "SpendSettings":
        if round(total := sum(self._shares.values()), 9) > 1:
            listed = ", ".join(f"`{purpose}_share` is {share:g}" for purpose, share in self._shares.items())
            raise ValueError(f"the shares add up to {total:g}, and may reach 1: {listed}")
        return self

    def daily_cap(self, purpose: Purpose) -> float:
        """The owner's chat may use the whole day. What the shares leave, nothing else can."""
        return self.daily_usd * (self.hearing_share if purpose == "hearing" else self._shares.get(purpose, 1))

    @property
    def _shares(self) -> dict[Purpose, float]:
        return {
            "improvement": self.improvement_share,
            "scheduled": self.scheduled_share,
            "guests": self.guests_share,
        }
