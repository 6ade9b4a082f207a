"""Who a message is from, and where its reply goes. Both are fixed when it is stored."""

from typing import Literal

from pydantic import BaseModel, Field


class Sender(BaseModel, frozen=True):
    role: Literal["owner", "guest", "scheduler", "pawl"] = "owner"
    person: str = Field(default="owner", description="Whose memory and workspace the turn has.")
    verified: bool = Field(default=True, description="False where anyone could use the name, as in mail.")

    @property
    def is_guest(self) -> bool:
        return self.person != "owner"

    @property
    def has_authority(self) -> bool:
        """Whether this is the verified owner. Only they can claim to have asked for a change."""
        return self.role == "owner" and self.verified


OWNER = Sender()
PAWL = Sender(role="pawl")
SCHEDULER = Sender(role="scheduler")


def guest(name: str) -> Sender:
    return Sender(role="guest", person=f"guest:{name}", verified=False)


class Address(BaseModel, frozen=True):
    channel: str
    to: str
    thread: str | None = None
