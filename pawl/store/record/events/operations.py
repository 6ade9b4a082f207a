"""Events about running Pawl: notices, the guardian, configuration, signing, erasure and workspace snapshots."""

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
    """Closes the `GuardianAsked` request with the same action and turn."""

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
    """A document of a collection was set or removed."""

    kind: Literal["configured"] = "configured"
    shelf: str
    name: str
    value: dict[str, Any] | None


class AgentRestored(BaseModel, frozen=True):
    """Marks a restore from backup, in the root stream. What the original did after the backup is not in this record."""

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


class SigningStarted(BaseModel, frozen=True):
    """Announces the signing key, in the root stream. From here on the record is known to have a signed head."""

    kind: Literal["signing_started"] = "signing_started"
    public_key: str
    reset: str | None = Field(default=None, description="What was wrong, if the owner had it start anew.")


class ContentErased(BaseModel, frozen=True):
    """Accounts for the missing payloads of earlier events in its stream."""

    kind: Literal["content_erased"] = "content_erased"
    why: Literal["owner", "retention"]
    spans: list[tuple[int, int]] = Field(description="The first and last sequence number of each run.")
    signature: str = Field(description="So that whoever can only write the database cannot forge one.")
    guests: bool = Field(default=False, description="The conversation is a guest's.")


class SecretsScrubbed(BaseModel, frozen=True):
    """Accounts for payloads of earlier events in its stream that were rewritten without a secret."""

    kind: Literal["secrets_scrubbed"] = "secrets_scrubbed"
    digests: list[tuple[int, str]] = Field(
        description="Each one's sequence number, and its new salted digest."
    )
    signature: str


class VersionsRedacted(BaseModel, frozen=True):
    """Accounts, in the root stream, for versions whose files are no longer those that their hashes cover."""

    kind: Literal["versions_redacted"] = "versions_redacted"
    hashes: dict[str, str] = Field(description="By version, the commit hash of what it holds now.")
    signature: str


class Gone(BaseModel, frozen=True):
    """Stands in for an erased payload when its event is asked for by id or key. It is never stored."""

    kind: Literal["gone"] = "gone"


CustodyEvent = SigningStarted | ContentErased | SecretsScrubbed | VersionsRedacted | Gone


class SnapshotTaken(BaseModel, frozen=True):
    kind: Literal["snapshot_taken"] = "snapshot_taken"
    number: int
    label: str
    state: str = Field(description="A digest of all the files.")


class WorkspaceRewound(BaseModel, frozen=True):
    kind: Literal["workspace_rewound"] = "workspace_rewound"
    to: int | None = Field(description="A snapshot's number, unless it went to before a turn.")
    before_turn: str | None = None
    saved_as: int


WorkspaceEvent = SnapshotTaken | WorkspaceRewound
