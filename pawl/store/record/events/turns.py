"""Events of a conversation or an episode: messages, model and tool calls, approvals, forks and compaction."""

import builtins
import math
import re
from typing import Any, Literal

from pydantic import BaseModel, Field

from pawl.base.messages import ModelResponse, Picture
from pawl.store.conversations.people import OWNER, Address, Sender


class Attachment(BaseModel, frozen=True):
    path: str = Field(description="Where it is put, under the workspace.")
    artifact: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class MessageReceived(BaseModel, frozen=True):
    """An incoming message. Its event id is the id of the turn that answers it."""

    kind: Literal["message_received"] = "message_received"
    message_id: str
    text: str
    sender: Sender = OWNER
    reply_to: Address | None = Field(default=None, description="None if the reply is read from the record.")
    files: list[Attachment] = []
    typed_chars: int | None = Field(default=None, description="If set, the rest was piped in or forwarded.")

    @property
    def own_words(self) -> str:
        """What the verified owner typed. Nothing else is read for rules."""
        return self.text[: self.typed_chars].strip() if self.sender.has_authority else ""


class TurnStarted(BaseModel, frozen=True):
    kind: Literal["turn_started"] = "turn_started"
    turn: str
    version: str
    text: str
    sender: Sender = OWNER
    from_pawl: bool = Field(default=False, description="It answers a message of Pawl's, and not the user's.")
    incumbent: str | None = Field(default=None, description="Set where a draw chose `version`.")
    share: float | None = Field(default=None, description="The chance that the watched version had.")
    fallback: str | None = Field(
        default=None, description="Set if a failed turn is handed over: a watch's control."
    )
    rules: int = Field(default=0, description="The revision of the owner's rules that it gets. 0 has none.")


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
    work: str = "chat"
    for_summary: bool = Field(default=False, description="Its answer is no part of the conversation.")
    response: ModelResponse
    cost_usd: float
    seconds: float
    weight: float = Field(default=1, description="Its model's price, as a multiple of the main model's.")

    @property
    def effort(self) -> int:
        """Weighted tokens times the model's relative price, so that a version using a dearer model costs more."""
        return math.ceil(self.response.usage.effort * self.weight)


class ToolStarted(BaseModel, frozen=True):
    kind: Literal["tool_started"] = "tool_started"
    turn: str
    round: int
    call_id: str
    name: str
    input: dict[str, Any]


ToolFailure = Literal["interrupted", "no_such_tool"]
"""Why a call has no result from its tool."""


def _failure_in_words(stored: dict[str, Any]) -> ToolFailure | None:
    """Release 0.1.0 said it only in the result's text."""
    if not stored["ran"] and stored["content"].startswith("There is no tool "):
        return "no_such_tool"
    is_cut = stored["is_error"] and stored["content"].startswith("This call was interrupted by a restart.")
    return "interrupted" if is_cut else None


class ToolFinished(BaseModel, frozen=True):
    kind: Literal["tool_finished"] = "tool_finished"
    turn: str
    round: int
    call_id: str
    name: str
    content: str
    is_error: bool = False
    broke_limit: bool = Field(default=False, description="The harness's own tool was killed for a limit.")
    ran: bool = Field(default=True, description="False for no such tool, wrong arguments, or a held call.")
    failure: ToolFailure | None = Field(default_factory=_failure_in_words)
    full_output: str | None = Field(default=None, description="An artifact, where `content` is an excerpt.")
    encoding: str | None = Field(
        default=None, description="Of a file that was read, if it was found not to be UTF-8."
    )
    seconds: float = 0


class MediaRead(BaseModel, frozen=True):
    """A request that has `line` in a user's message or a tool's result is given the text and the pictures."""

    kind: Literal["media_read"] = "media_read"
    turn: str
    line: str
    name: str
    text: str = Field(default="", description="For an attachment: a PDF's text, or why it cannot be shown.")
    pictures: list[Picture]
    again: str = Field(description="What the model can do to see it again.")
    problem: str = Field(default="", description="For whoever attached it: why it cannot be shown.")


class FileSent(BaseModel, frozen=True):
    """A file that goes with the turn's ending, as it was when the agent called `send_file`."""

    kind: Literal["file_sent"] = "file_sent"
    turn: str
    name: str
    artifact: str
    size: int = Field(description="In bytes.")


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
    traceback: list[tuple[str, int]] = Field(
        default=[], description="The harness's files and lines, if it crashed."
    )
    draft: str = Field(default="", description="What the model was writing when the user stopped it.")

    @property
    def is_fault(self) -> bool:
        return self.cause not in ("outage", "stopped")

    @property
    def summary(self) -> str:
        """The failure without the harness's or the server's words, which may quote a private conversation."""
        if self.cause == "request":
            return "The model's server refused its request."
        if self.cause == "harness":
            error = re.search(r"\b(\w+Error)\b", self.reason)
            return f"It crashed{f' with a {error[1]}' if error and hasattr(builtins, error[1]) else ''}."
        return self.reason


class MessageWithdrawn(TurnFailed, frozen=True):
    """Ends a turn that never started. It has a kind of its own, as it may lie amid another turn's events."""

    kind: Literal["message_withdrawn"] = "message_withdrawn"  # type: ignore[assignment]
    cause: Literal["stopped"] = "stopped"
    reason: str = "The user withdrew this message."


class TurnHandedOver(BaseModel, frozen=True):
    """A version under watch failed the turn, so the fallback starts it anew, with this round."""

    kind: Literal["turn_handed_over"] = "turn_handed_over"
    turn: str
    round: int
    version: str
    failure: TurnFailed
    notice: str = Field(description="Tells the fallback which tool calls have been made. Empty if none.")
    number: int = Field(default=1, description="A fallback that fails too can hand the turn on.")
    without: list[str] = Field(
        default=[], description="Changes on probation that the failed version had, and it lacks."
    )
    counts: bool = Field(default=True, description="False if the failure may be another turn's doing.")


class FeedbackGiven(BaseModel, frozen=True):
    kind: Literal["feedback_given"] = "feedback_given"
    turn: str
    rating: Literal["up", "down"] | None = Field(description="None clears the turn's rating.")
    correction: str | None = None
    hearing: bool = Field(default=False, description="False if it was stored before there was a reader.")


TurnEvent = (
    MessageReceived
    | TurnStarted
    | HarnessChanged
    | ModelCalled
    | ToolStarted
    | ToolFinished
    | MediaRead
    | FileSent
    | Replied
    | TurnFailed
    | MessageWithdrawn
    | TurnHandedOver
    | FeedbackGiven
)


class ActionAsked(BaseModel, frozen=True):
    kind: Literal["action_asked"] = "action_asked"
    turn: str
    action: str
    name: str
    input: dict[str, Any]


class ActionDecided(BaseModel, frozen=True):
    kind: Literal["action_decided"] = "action_decided"
    action: str
    digest: str
    approved: bool


class ActionFinished(BaseModel, frozen=True):
    """Tells the agent what came of an approved call."""

    kind: Literal["action_finished"] = "action_finished"
    turn: str
    action: str
    text: str


ActionEvent = ActionAsked | ActionDecided | ActionFinished


class ConversationForked(BaseModel, frozen=True):
    """The first event of a fork. Its stream names the event that it goes on from."""

    kind: Literal["conversation_forked"] = "conversation_forked"
    parent: str
    mid_turn: bool = Field(description="The cut left a turn without its ending.")


class Compacted(BaseModel, frozen=True):
    """A summary that a harness may show in place of older events. They stay in the record."""

    kind: Literal["compacted"] = "compacted"
    turn: str
    round: int
    through: int = Field(description="The position of the last event that it covers.")
    summary: str
    kept: list[str] = Field(description="Word for word from the harness. No model has rewritten these.")


class CompactionFailed(BaseModel, frozen=True):
    kind: Literal["compaction_failed"] = "compaction_failed"
    turn: str
    reason: str
    in_a_row: int


class RecalledForTurn(BaseModel, frozen=True):
    """Notes that the harness itself recalled for a turn. It is no tool call of the model's, nor graded as one."""

    kind: Literal["recalled_for_turn"] = "recalled_for_turn"
    turn: str
    round: int
    text: str


class TurnsLeftOut(BaseModel, frozen=True):
    """The model's server refused a request, so the next rounds of `turn` are not shown these earlier turns."""

    kind: Literal["turns_left_out"] = "turns_left_out"
    turn: str
    round: int
    steps_of: list[str] = Field(description="Turns of which only the message is still shown.")
    whole: list[str]
    for_good: bool = Field(default=False, description="That helped, so no later turn is shown them either.")


ContextEvent = ConversationForked | Compacted | CompactionFailed | RecalledForTurn | TurnsLeftOut
