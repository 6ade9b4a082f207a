"""What Pawl heard in the owner's words, and what became of their rules."""

from typing import Literal

from pydantic import BaseModel, Field

from substrate.events.turns import ModelCalled

Label = Literal["rule", "complaint", "request", "thanks", "unread"]
"""`unread`: the reader answered with none of the others."""
RuleState = Literal["kept", "offered", "replaced", "removed"]
"""Only a rule that is `kept` is in force. One that is `offered` waits for the owner to confirm it."""


class Heard(BaseModel, frozen=True):
    """The reading of a message, or of the correction that came with a rating. It is in their conversation."""

    kind: Literal["heard"] = "heard"
    turn: str = Field(description="The message's own turn, or the one that was rated.")
    label: Label
    calls: list[ModelCalled] = []


class RuleChanged(BaseModel, frozen=True):
    """It holds none of the rule's words, so that those can be erased."""

    kind: Literal["rule_changed"] = "rule_changed"
    rule: int
    state: RuleState


RuleEvent = Heard | RuleChanged
