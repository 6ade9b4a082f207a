"""Erasing the notes that a conversation wrote."""

import json

from pawl.erasure.trail import Trail
from substrate import memory
from substrate.erasing import Eraser
from substrate.events.memory import NoteWritten
from substrate.store import Store


def erase_notes(store: Store, eraser: Eraser, trail: Trail) -> int:
    """Every wording of its goes. A note that it only reworded says again what it said before."""
    if not trail.notes:
        return 0
    count = eraser.erase(
        memory.STREAM, lambda _, body: json.loads(body)["note"]["origin"]["turn"] in trail.turns
    )
    written = (each.payload for each in store.record.read(memory.STREAM))
    earlier = {(each.person, each.note.id): each.note for each in written if isinstance(each, NoteWritten)}
    for person, number in {(each.person, each.note.id) for each in trail.notes}:
        notes = memory.Memory(store, person)
        if (note := notes.get(number)) and note.origin.turn in trail.turns:
            notes.put_back(number, None if note.state == "forgotten" else earlier.get((person, number)))
    memory.drop_copies(store, trail.turns)
    return count
