"""The short sections: `clones`, `console`, `gc`, `hearing`, `sandbox` and `scheduler`."""

from typing import Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, field_validator

from pawl.base.errors import BadInput
from pawl.base.times import host_zone, zone_name
from pawl.settings.models import MAIN
from sandbox.protocol import DEFAULT_IMAGE, Sandbox


class CloneSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """What `clone_agent` may do. The owner's `pawl clone` is not held to these."""

    count: NonNegativeInt = Field(default=3, le=100)
    depth: NonNegativeInt = Field(default=2, le=10)
    share: float = Field(default=0.1, ge=0, le=1, description="Of the daily cap, for each clone.")


class ConsoleSettings(BaseModel, frozen=True, extra="forbid"):
    enabled: bool = True
    host: Literal["127.0.0.1", "0.0.0.0"] = Field(
        default="127.0.0.1", description="The second is for a container, whose port is published on loopback."
    )
    port: int | None = Field(default=None, ge=1, le=65535, description="If it is taken, a free one is used.")


class SandboxSettings(BaseModel, frozen=True, extra="forbid"):
    backend: Literal["auto", "bubblewrap", "docker"] = "auto"
    image: str = DEFAULT_IMAGE

    def open(self) -> Sandbox:
        """Raises `SandboxUnavailable`, with the remedy."""
        from sandbox.select import open_sandbox  # Slow to import.

        return open_sandbox(self.backend, self.image)


class SchedulerSettings(BaseModel, frozen=True, extra="forbid"):
    """The `scheduler` section of the settings."""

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


class GcSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """How long Pawl keeps what nothing depends on."""

    auto: bool = True
    episode_days: float = Field(default=30, ge=1, le=36_500)
    adapter_days: float = Field(default=30, ge=1, le=36_500)
    delivery_days: float = Field(default=30, ge=1, le=36_500)
    restore_point_days: float = Field(default=30, ge=1, le=36_500)
    checkout_days: float = Field(default=7, ge=1, le=36_500)


class HearingSettings(BaseModel, frozen=True, extra="forbid"):
    """The `hearing` section of the settings."""

    enabled: bool = True
    model: str = Field(default=MAIN, description="The main one, or the name of one in `[models]`.")
