"""What happens to the memory."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field

from substrate.people import OWNER, Sender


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


MemoryEvent = NoteWritten
