"""Events about notes and rules, with the `Note` model that they hold."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from pawl.store.conversations.people import OWNER, Sender
from pawl.store.record.events.turns import ModelCalled


class Origin(BaseModel, frozen=True):
    sender: Sender = OWNER
    turn: str | None = Field(default=None, description="None if the owner wrote it with `pawl memory`.")
    conversation: str | None = None


class Lesson(BaseModel, frozen=True):
    """Makes a note a report that a tool failed, which is true only for a while."""

    tool: str
    program: str | None = Field(
        default=None, description="What the shell ran: its other commands prove nothing."
    )
    event: str | None = Field(default=None, description="The result that shows it. None if there is none.")
    evidence: str
    expires_at: AwareDatetime

    @property
    def subject(self) -> str:
        return self.program or self.tool


class Note(BaseModel, frozen=True):
    id: int
    version: int
    text: str
    state: Literal["kept", "retired", "forgotten"] = "kept"
    origin: Origin = Field(description="Of this version.")
    written_at: AwareDatetime
    lesson: Lesson | None = None


class NoteWritten(BaseModel, frozen=True):
    kind: Literal["note_written"] = "note_written"
    person: str
    note: Note


Label = Literal["rule", "complaint", "request", "thanks", "unread"]
"""How the rule reader classed a message. `unread`: it answered with none of the others."""
RuleState = Literal["kept", "offered", "replaced", "removed"]
"""Only a rule that is `kept` is in force. One that is `offered` waits for the owner to confirm it."""


class Heard(BaseModel, frozen=True):
    """The rule reader's label for a message, or for a rating's correction. It goes in that conversation's stream."""

    kind: Literal["heard"] = "heard"
    turn: str = Field(description="The message's own turn, or the one that was rated.")
    label: Label
    calls: list[ModelCalled] = []


class RuleChanged(BaseModel, frozen=True):
    """A rule was added or changed. The event holds none of the rule's words, so that those can be erased."""

    kind: Literal["rule_changed"] = "rule_changed"
    rule: int
    state: RuleState


RuleEvent = Heard | RuleChanged
