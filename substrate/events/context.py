"""What happens to a conversation's context."""

from typing import Literal

from pydantic import BaseModel, Field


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
    """What memory gave the harness itself. It is no tool call of the model's, and is not graded as one."""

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
