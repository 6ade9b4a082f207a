"""What happens to a conversation's context."""

from typing import Literal

from pydantic import BaseModel


class Compacted(BaseModel, frozen=True):
    kind: Literal["compacted"] = "compacted"
    turn: str


ContextEvent = Compacted
