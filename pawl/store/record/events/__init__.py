"""The types of the record's events. A new field needs a default, so that old records still load."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field

from pawl.store.record.events.changes import (
    AnchorPinned,
    AutonomySet,
    CaseEvent,
    CertificateIssued,
    ChangeAdvanced,
    ChangeApproved,
    ChangeEvent,
    ChangeExported,
    ChangeRequested,
    EpisodeScored,
    HarnessExported,
    PauseSet,
    RollbackRequested,
    RolledBack,
    RunPlanned,
    SuiteAdded,
    SuiteRemoved,
    TrialCharged,
    VersionAdopted,
)
from pawl.store.record.events.channels import ChannelEvent
from pawl.store.record.events.family import FamilyEvent
from pawl.store.record.events.memory import NoteWritten, RuleEvent
from pawl.store.record.events.operations import (
    Configured,
    CustodyEvent,
    Disruption,
    GuardianActed,
    GuardianAsked,
    GuardianNoted,
    NoticesSeen,
    OperationEvent,
    OwnerTold,
    StreamAnchored,
    WorkspaceEvent,
)
from pawl.store.record.events.schedules import ScheduleEvent
from pawl.store.record.events.turns import (
    ActionAsked,
    ActionDecided,
    ActionEvent,
    ActionFinished,
    Attachment,
    ContextEvent,
    FeedbackGiven,
    FileSent,
    HarnessChanged,
    MediaRead,
    MessageReceived,
    MessageWithdrawn,
    ModelCalled,
    Replied,
    ToolFinished,
    ToolStarted,
    TurnEvent,
    TurnFailed,
    TurnHandedOver,
    TurnStarted,
)

__all__ = [
    "ActionAsked",
    "ActionDecided",
    "ActionFinished",
    "AnchorPinned",
    "Attachment",
    "AutonomySet",
    "CertificateIssued",
    "ChangeAdvanced",
    "ChangeApproved",
    "ChangeExported",
    "ChangeRequested",
    "Configured",
    "Disruption",
    "EpisodeScored",
    "Event",
    "FeedbackGiven",
    "FileSent",
    "GuardianActed",
    "GuardianAsked",
    "GuardianNoted",
    "HarnessChanged",
    "HarnessExported",
    "MediaRead",
    "MessageReceived",
    "MessageWithdrawn",
    "ModelCalled",
    "NoticesSeen",
    "OwnerTold",
    "PauseSet",
    "Payload",
    "Replied",
    "RollbackRequested",
    "RolledBack",
    "RunPlanned",
    "Scope",
    "StreamAnchored",
    "SuiteAdded",
    "SuiteRemoved",
    "ToolFinished",
    "ToolStarted",
    "TrialCharged",
    "TurnFailed",
    "TurnHandedOver",
    "TurnStarted",
    "VersionAdopted",
]

Scope = Literal["live", "shadow", "practice", "sealed"]

Payload = Annotated[
    TurnEvent
    | ChangeEvent
    | CaseEvent
    | FamilyEvent
    | OperationEvent
    | ChannelEvent
    | ScheduleEvent
    | NoteWritten
    | RuleEvent
    | WorkspaceEvent
    | ContextEvent
    | CustodyEvent
    | ActionEvent,
    Field(discriminator="kind"),
]


class Event(BaseModel, frozen=True):
    id: str
    stream: str
    seq: int
    at: AwareDatetime
    payload: Payload
    erased: bool = Field(default=False, exclude=True, description="The payload is only a stand-in.")
