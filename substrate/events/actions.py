"""What happens to a tool call that needs the owner's approval."""

from typing import Any, Literal

from pydantic import BaseModel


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
