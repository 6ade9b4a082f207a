"""What happens to the memory."""

from typing import Literal

from pydantic import BaseModel


class NoteWritten(BaseModel, frozen=True):
    kind: Literal["note_written"] = "note_written"
    note: str


MemoryEvent = NoteWritten
