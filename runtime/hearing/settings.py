"""The `hearing` section of the settings."""

from pydantic import BaseModel, Field

from runtime.endpoints import MAIN


class HearingSettings(BaseModel, frozen=True, extra="forbid"):
    enabled: bool = True
    model: str = Field(default=MAIN, description="The main one, or the name of one in `[models]`.")
