"""What happens to a chat channel."""

from typing import Literal

from pydantic import BaseModel


class DeliveryQueued(BaseModel, frozen=True):
    kind: Literal["delivery_queued"] = "delivery_queued"
    delivery: str


ChannelEvent = DeliveryQueued
