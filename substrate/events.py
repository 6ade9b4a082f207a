"""The facts that the record holds. A new field needs a default, so that old records still load."""

import builtins
import re
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, Field

from substrate.messages import ModelResponse

Scope = Literal["live", "shadow", "practice", "sealed"]
Disruption = Literal["restart_services", "restart_all", "stop_services"]


class MessageReceived(BaseModel, frozen=True):
    """Its event id is the id of the turn that answers it."""

    kind: Literal["message_received"] = "message_received"
    message_id: str
    text: str


class TurnStarted(BaseModel, frozen=True):
    kind: Literal["turn_started"] = "turn_started"
    turn: str
    version: str
    text: str
    from_pawl: bool = Field(default=False, description="It answers a message of Pawl's, and not the user's.")
    incumbent: str | None = Field(default=None, description="Set where a draw chose `version`.")
    share: float | None = Field(default=None, description="The chance that the watched version had.")
    fallback: str | None = Field(default=None, description="Takes the turn over if `version` fails it.")


class HarnessChanged(BaseModel, frozen=True):
    """Tells the agent that the incumbent is another version than at its last turn."""

    kind: Literal["harness_changed"] = "harness_changed"
    turn: str
    previous: str
    version: str
    text: str


class ModelCalled(BaseModel, frozen=True):
    kind: Literal["model_called"] = "model_called"
    turn: str
    round: int
    model: str
    request: str = Field(description="The digest of the exact request.")
    fingerprint: str = Field(description="What a replay knows the request by.")
    shared: bool = Field(default=False, description="Given another episode's response, so nothing was paid.")
    response: ModelResponse
    cost_usd: float
    seconds: float


class ToolStarted(BaseModel, frozen=True):
    kind: Literal["tool_started"] = "tool_started"
    turn: str
    round: int
    call_id: str
    name: str
    input: dict[str, Any]


class ToolFinished(BaseModel, frozen=True):
    kind: Literal["tool_finished"] = "tool_finished"
    turn: str
    round: int
    call_id: str
    name: str
    content: str
    is_error: bool = False
    broke_limit: bool = Field(default=False, description="The harness's own tool was killed for a limit.")
    ran: bool = Field(
        default=True, description="False if there is no such tool, or it takes other arguments."
    )
    full_output: str | None = Field(default=None, description="An artifact, where `content` is an excerpt.")
    seconds: float = 0


class Replied(BaseModel, frozen=True):
    kind: Literal["replied"] = "replied"
    turn: str
    text: str


class TurnFailed(BaseModel, frozen=True):
    kind: Literal["turn_failed"] = "turn_failed"
    turn: str
    cause: Literal["harness", "ceiling", "request", "outage", "stopped"] = Field(
        description="`request`: the model's server refused what the harness sent. `outage`: not its fault."
    )
    reason: str

    @property
    def is_fault(self) -> bool:
        return self.cause not in ("outage", "stopped")

    @property
    def summary(self) -> str:
        """With none of the harness's or the server's words, which may quote a private conversation."""
        if self.cause == "request":
            return "The model's server refused its request."
        if self.cause == "harness":
            error = re.search(r"\b(\w+Error)\b", self.reason)
            return f"It crashed{f' with a {error[1]}' if error and hasattr(builtins, error[1]) else ''}."
        return self.reason


class TurnHandedOver(BaseModel, frozen=True):
    """A version under watch failed the turn, so the fallback starts it anew, with this round."""

    kind: Literal["turn_handed_over"] = "turn_handed_over"
    turn: str
    round: int
    version: str
    failure: TurnFailed
    notice: str = Field(description="Tells the fallback which tool calls have been made. Empty if none.")


class FeedbackGiven(BaseModel, frozen=True):
    kind: Literal["feedback_given"] = "feedback_given"
    turn: str
    rating: Literal["up", "down"]
    correction: str | None = None


class ChangeRequested(BaseModel, frozen=True):
    kind: Literal["change_requested"] = "change_requested"
    origin: str
    goal: str
    claim: str
    suites: list[str]
    tags: list[str]


class ChangeAdvanced(BaseModel, frozen=True):
    kind: Literal["change_advanced"] = "change_advanced"
    fields: dict[str, Any]


class ChangeApproved(BaseModel, frozen=True):
    kind: Literal["change_approved"] = "change_approved"
    candidate: str
    expires_at: AwareDatetime | None = None


class RollbackRequested(BaseModel, frozen=True):
    kind: Literal["rollback_requested"] = "rollback_requested"
    reason: str


class PauseSet(BaseModel, frozen=True):
    kind: Literal["pause_set"] = "pause_set"
    paused: bool


class AutonomySet(BaseModel, frozen=True):
    kind: Literal["autonomy_set"] = "autonomy_set"
    tier: str
    needs: Literal["approval", "canary", "gate"]
    after_rollback_of: str | None = Field(default=None, description="None if the owner set it.")


class ChangeExported(BaseModel, frozen=True):
    kind: Literal["change_exported"] = "change_exported"
    branch: str
    commit: str
    description: str = Field(description="An artifact: the text that went with the branch.")
    remote: str | None = Field(description="None unless the remote holds the commit.")
    pull_request: str | None


class CertificateIssued(BaseModel, frozen=True):
    kind: Literal["certificate_issued"] = "certificate_issued"
    state: str
    artifact: str


class RunPlanned(BaseModel, frozen=True):
    """Fixes the cases of a trial or an evaluation before any of them runs."""

    kind: Literal["run_planned"] = "run_planned"
    artifact: str


class TrialCharged(BaseModel, frozen=True):
    kind: Literal["trial_charged"] = "trial_charged"
    trial: str
    number: int
    threshold: float


class EpisodeScored(BaseModel, frozen=True):
    kind: Literal["episode_scored"] = "episode_scored"
    case: str
    score: float


class SuiteAdded(BaseModel, frozen=True):
    kind: Literal["suite_added"] = "suite_added"
    name: str
    added: int


class SuiteRemoved(BaseModel, frozen=True):
    kind: Literal["suite_removed"] = "suite_removed"
    name: str


class AnchorPinned(BaseModel, frozen=True):
    kind: Literal["anchor_pinned"] = "anchor_pinned"
    version: str


class HarnessExported(BaseModel, frozen=True):
    kind: Literal["harness_exported"] = "harness_exported"
    version: str
    directory: str


class VersionAdopted(BaseModel, frozen=True):
    kind: Literal["version_adopted"] = "version_adopted"
    version: str
    replaced: str | None = Field(description="None for the seed.")
    change: str | None


class RolledBack(BaseModel, frozen=True):
    kind: Literal["rolled_back"] = "rolled_back"
    version: str
    replaced: str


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


Payload = Annotated[
    MessageReceived
    | TurnStarted
    | TurnHandedOver
    | HarnessChanged
    | ModelCalled
    | ToolStarted
    | ToolFinished
    | Replied
    | TurnFailed
    | FeedbackGiven
    | ChangeRequested
    | ChangeAdvanced
    | ChangeApproved
    | RollbackRequested
    | PauseSet
    | AutonomySet
    | ChangeExported
    | CertificateIssued
    | RunPlanned
    | TrialCharged
    | EpisodeScored
    | SuiteAdded
    | SuiteRemoved
    | AnchorPinned
    | HarnessExported
    | VersionAdopted
    | RolledBack
    | OwnerTold
    | NoticesSeen
    | GuardianAsked
    | GuardianActed
    | GuardianNoted
    | StreamAnchored,
    Field(discriminator="kind"),
]


class Event(BaseModel, frozen=True):
    id: str
    stream: str
    seq: int
    at: AwareDatetime
    payload: Payload
