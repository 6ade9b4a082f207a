"""What happens to an action that needs the owner's approval."""

from typing import Literal

from pydantic import BaseModel


class ActionAsked(BaseModel, frozen=True):
    kind: Literal["action_asked"] = "action_asked"
    action: str


ActionEvent = ActionAsked
