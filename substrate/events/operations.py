"""What happens to Pawl as a running service."""

from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, Field

Disruption = Literal["restart_services", "restart_all", "stop_services"]


class OwnerTold(BaseModel, frozen=True):
    kind: Literal["owner_told"] = "owner_told"
    text: str


class NoticesSeen(BaseModel, frozen=True):
    kind: Literal["notices_seen"] = "notices_seen"


class GuardianAsked(BaseModel, frozen=True):
    kind: Literal["guardian_asked"] = "guardian_asked"
    action: Disruption
    conversation: str
    turn: str


class GuardianActed(BaseModel, frozen=True):
    """The marker that settles the request with the same action and turn."""

    kind: Literal["guardian_acted"] = "guardian_acted"
    action: Disruption
    turn: str
    done: Disruption | None = Field(
        description="The strongest of the requests due together. None: withdrawn."
    )


class GuardianNoted(BaseModel, frozen=True):
    kind: Literal["guardian_noted"] = "guardian_noted"
    text: str


class StreamAnchored(BaseModel, frozen=True):
    kind: Literal["stream_anchored"] = "stream_anchored"
    anchored_stream: str
    head_seq: int
    head_hash: str


class Configured(BaseModel, frozen=True):
    """An entry of a `Shelf` was set or removed."""

    kind: Literal["configured"] = "configured"
    shelf: str
    name: str
    value: dict[str, Any] | None


class AgentRestored(BaseModel, frozen=True):
    """In the root stream. Whatever the original did after the backup is not in this record."""

    kind: Literal["agent_restored"] = "agent_restored"
    backup_made_at: AwareDatetime
    new_keys: bool


OperationEvent = (
    OwnerTold
    | NoticesSeen
    | GuardianAsked
    | GuardianActed
    | GuardianNoted
    | StreamAnchored
    | Configured
    | AgentRestored
)
