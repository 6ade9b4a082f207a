"""`/undo` in a channel, and the Undo button. Pawl does it itself, without the harness or a model."""

import re

from pydantic import BaseModel

from pawl.base.errors import BadInput
from pawl.channels.transport import Message
from pawl.store.changes import rollback
from pawl.store.conversations.people import Address
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.store import Store

NOT_HERE = "Only the owner can use /undo, in a private chat on a service that verifies who they are."
_COMMAND = re.compile(r"(?:(?i:subject): [^\n]*\n\n)?/undo(?:@\w+)?(?:\s+(\S{1,100}))?")


class Asked(BaseModel, frozen=True):
    change: str
    address: Address


def command_in(message: Message) -> str | None:
    """What follows `/undo`, if that is the message. One that was forwarded or quoted is no command."""
    found = message.typed_chars is None and _COMMAND.fullmatch(message.text.strip())
    return found[1] or "" if found else None


class UndoCommands:
    def __init__(self, store: Store) -> None:
        self._store, self._asked = store, Documents(store.db, None, collections.UNDOS_FROM_CHANNELS, Asked)

    def ask(self, change_id: str, address: Address, arrival: str) -> None:
        """Undo a change, or the newest, for the verified owner only. If that makes a new version, it is queued."""
        store = self._store
        try:
            if not change_id:
                text = rollback.roll_back(store).summary
            elif (plan := rollback.plan_undo(store, change_id)).is_new:
                self._asked.put(arrival, Asked(change=plan.change.id, address=address))
                return
            else:
                text = rollback.carry_out(store, plan).summary
        except BadInput as error:
            text = str(error)
        store.outbox.put(address, text, f"undo:{arrival}")

    def waiting(self) -> dict[str, Asked]:
        return self._asked.all()

    def answer(self, arrival: str, text: str) -> None:
        """Send the result of a queued undo. It goes out only while the chat is still the owner's."""
        with self._store.db.transaction():
            if asked := self._asked.get(arrival):
                self._asked.remove(arrival)
                self._store.outbox.put(asked.address, text, f"undo:{arrival}")
