"""The owner's settings for the ambient (background) loop: on or off, daily budgets and quiet hours."""

import re
from datetime import UTC, datetime, time
from typing import Self
from zoneinfo import ZoneInfo

from pydantic import AwareDatetime, BaseModel

from pawl.base.errors import BadInput
from pawl.base.times import moment, zone_name

_CLOCK = r"([01]?\d|2[0-3])(?::([0-5]\d))?"


class QuietHours(BaseModel, frozen=True):
    """From `start` until just before `end` on the zone's clock, the loop calls no model and sends nothing."""

    start: time
    end: time
    zone: str

    @classmethod
    def parse(cls, given: str, zone: str) -> Self:
        if not (found := re.fullmatch(rf"{_CLOCK} ?[-\u2013] ?{_CLOCK}", given.strip())):
            raise BadInput(
                f"{given[:60]!r} is not a span of hours. Give one on the 24-hour clock, such as 22:00-07:00."
            )
        start, end = (time(int(found[at]), int(found[at + 1] or 0)) for at in (1, 3))
        if start == end:
            raise BadInput("The quiet hours start when they end. Give two different times.")
        return cls(start=start, end=end, zone=zone_name(zone))

    def until(self, now: datetime) -> datetime | None:
        """When they end, if `now` is within them."""
        clock = now.astimezone(ZoneInfo(self.zone)).time()
        after, before = self.start <= clock, clock < self.end
        within = (after and before) if self.start < self.end else (after or before)
        return moment(f"{self.end:%H:%M}", self.zone, now) if within else None

    def __str__(self) -> str:
        return f"{self.start:%H:%M}-{self.end:%H:%M} {self.zone}"


class Orders(BaseModel, frozen=True):
    on: bool = False
    daily_usd: float = 1
    daily_minutes: float = 60
    """Minutes spent in model calls. This limits a model that costs nothing."""
    quiet_hours: QuietHours | None = None
    given_at: AwareDatetime = datetime.min.replace(tzinfo=UTC)
    """New orders end a back-off: the owner may have mended its cause."""
