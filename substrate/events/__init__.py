"""The facts that the record holds. A new field needs a default, so that old records still load."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field

from substrate.events.actions import ActionAsked, ActionDecided, ActionEvent, ActionFinished
from substrate.events.cases import CaseEvent
from substrate.events.changes import (
    AnchorPinned,
    AutonomySet,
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
from substrate.events.channels import ChannelEvent
from substrate.events.context import ContextEvent
from substrate.events.custody import CustodyEvent
from substrate.events.family import FamilyEvent
from substrate.events.memory import MemoryEvent
from substrate.events.operations import (
    Configured,
    Disruption,
    GuardianActed,
    GuardianAsked,
    GuardianNoted,
    NoticesSeen,
    OperationEvent,
    OwnerTold,
    StreamAnchored,
)
from substrate.events.rules import RuleEvent
from substrate.events.schedules import ScheduleEvent
from substrate.events.turns import (
    Attachment,
    FeedbackGiven,
    HarnessChanged,
    MessageReceived,
    ModelCalled,
    Replied,
    ToolFinished,
    ToolStarted,
    TurnEvent,
    TurnFailed,
    TurnHandedOver,
    TurnStarted,
)
from substrate.events.workspace import WorkspaceEvent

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
    "GuardianActed",
    "GuardianAsked",
    "GuardianNoted",
    "HarnessChanged",
    "HarnessExported",
    "MessageReceived",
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
    | MemoryEvent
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
