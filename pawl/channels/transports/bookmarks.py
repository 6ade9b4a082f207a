"""How far each chat has been read, for a service that does not keep what the agent missed while it was away."""

from pydantic import BaseModel, TypeAdapter

from pawl.channels.transport import Inbox

MAX_CHATS = 50
MAX_MISSED = 500
"""How many of a group's newest missed messages are read. Few are for the agent. A private chat is read whole."""


class Bookmark(BaseModel, frozen=True):
    chat: str
    thread: str | None = None
    private: bool
    read: int
    """The position of the last message that was dealt with. Later messages have higher ones."""


_STORED = TypeAdapter(list[Bookmark])


class Bookmarks:
    """The read positions of the chats in which the agent was last addressed."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._marks = {(m.chat, m.thread): m for m in _STORED.validate_json(inbox.cursor() or "[]")}

    def all(self) -> list[Bookmark]:
        return list(self._marks.values())

    def move(self, mark: Bookmark) -> None:
        """Advance a bookmark; it never moves back. Do not pass a message that is not yet accepted."""
        key = mark.chat, mark.thread
        old = self._marks.pop(key, mark)
        self._marks[key] = max(old, mark, key=lambda each: each.read)
        if len(self._marks) > MAX_CHATS:
            # Groups go first, oldest first: their threads are many, and must not push out the owner's chat.
            del self._marks[min(list(self._marks)[:-1], key=lambda each: self._marks[each].private)]
        self._inbox.save_cursor(_STORED.dump_json(self.all()).decode())
