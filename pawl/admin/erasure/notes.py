"""Erasing the notes that a conversation wrote."""

import json

from pawl.admin.erasure.trail import Trail
from pawl.store.memory.notes import STREAM, Memory, drop_copies
from pawl.store.record.erasing import Eraser
from pawl.store.record.events.memory import NoteWritten
from pawl.store.store import Store


def erase_notes(store: Store, eraser: Eraser, trail: Trail) -> int:
    """Erase every note version that the conversation wrote. A note that it only reworded gets its old text back."""
    if not trail.notes:
        return 0
    count = eraser.erase(STREAM, lambda _, body: json.loads(body)["note"]["origin"]["turn"] in trail.turns)
    written = (each.payload for each in store.record.read(STREAM))
    earlier = {(each.person, each.note.id): each.note for each in written if isinstance(each, NoteWritten)}
    for person, number in {(each.person, each.note.id) for each in trail.notes}:
        notes = Memory(store, person)
        if (note := notes.get(number)) and note.origin.turn in trail.turns:
            notes.put_back(number, None if note.state == "forgotten" else earlier.get((person, number)))
    drop_copies(store, trail.turns)
    return count
