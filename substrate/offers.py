"""Where an offered change came from."""

from pydantic import BaseModel, Field


class Offer(BaseModel, frozen=True):
    """The agent reads this, so it holds nothing of how the change did at the clone."""

    clone: str = Field(description="The clone's id.")
    name: str
    change: str = Field(description="Its id in the clone's record.")

    def __str__(self) -> str:
        return f"{self.change} of the clone {self.name} ({self.clone})"
