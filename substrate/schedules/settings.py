"""The `scheduler` section of the settings."""

from pydantic import BaseModel, Field, PositiveInt, field_validator

from substrate.errors import BadInput
from substrate.schedules.times import host_zone, zone_name


class SchedulerSettings(BaseModel, frozen=True, extra="forbid"):
    timezone: str | None = None
    """The owner's. By default this machine's."""
    max_tasks: int = Field(default=50, ge=0)
    min_interval_seconds: PositiveInt = 60

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, given: str | None) -> str | None:
        try:
            return None if given is None else zone_name(given)
        except BadInput as error:
            raise ValueError(str(error).rstrip(".")) from None

    def zone(self, given: str | None = None) -> str:
        return zone_name(given) if given else self.timezone or host_zone()
