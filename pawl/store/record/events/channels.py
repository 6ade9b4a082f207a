"""Events about chat channels. The agent may read them all, so none holds a message's text."""

from typing import Literal

from pydantic import BaseModel, Field

ArrivalOutcome = Literal[
    "owner_turn",
    "guest_turn",
    "held",
    "dropped",
    "refused",
    "unchecked",
    "limited",
    "unfit",
    "paired",
    "stopped",
    "rated",
    "pressed",
    "commanded",
    "ignored",
]
DeliveryOutcome = Literal["sent", "failed", "unconfirmed"]


def channel_stream(channel: str) -> str:
    return f"channel/{channel}"


class ChannelStateChanged(BaseModel, frozen=True):
    kind: Literal["channel_state_changed"] = "channel_state_changed"
    state: Literal["connected", "failing", "stopped"]
    detail: str = ""


class ChannelSwitched(BaseModel, frozen=True):
    """The agent enabled, disabled or restarted a channel. The owner's edits are in the `configuration` stream."""

    kind: Literal["channel_switched"] = "channel_switched"
    action: Literal["enable", "disable", "restart"]
    turn: str


class ArrivalHandled(BaseModel, frozen=True):
    kind: Literal["arrival_handled"] = "arrival_handled"
    sender: str = Field(description="The service's id for the person.")
    outcome: ArrivalOutcome
    turn: str | None = None


class AdapterFailed(BaseModel, frozen=True):
    kind: Literal["adapter_failed"] = "adapter_failed"
    function: str
    version: str
    detail: str


class DeliveryQueued(BaseModel, frozen=True):
    kind: Literal["delivery_queued"] = "delivery_queued"
    delivery: str


class DeliveryEnded(BaseModel, frozen=True):
    kind: Literal["delivery_ended"] = "delivery_ended"
    delivery: str
    outcome: DeliveryOutcome
    detail: str = ""


ChannelEvent = (
    ChannelStateChanged | ChannelSwitched | ArrivalHandled | AdapterFailed | DeliveryQueued | DeliveryEnded
)
