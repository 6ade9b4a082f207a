"""Listing conversations, and forking one at any of its events."""

import itertools
import re

from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import ColumnElement, select

from pawl.base.errors import BadInput
from pawl.store.conversations.turns import conversation_stream
from pawl.store.db.schema import events, streams
from pawl.store.record.events import Event, MessageReceived, TurnStarted
from pawl.store.record.events.turns import ConversationForked
from pawl.store.store import Store

MAX_FORK_NAME_CHARS = 100
_PREFIX = "conversation/"


class Conversation(BaseModel, frozen=True):
    name: str
    events: int = Field(description="Its own: a fork does not count its parent's.")
    last_at: AwareDatetime
    parent: str | None = None
    forked_at: str | None = Field(default=None, description="The last event that it shares with its parent.")


def check_fork_name(name: str) -> None:
    """Raises `BadInput` for a bad name. Channels' conversations have other characters, so no guest gets a fork."""
    if not re.fullmatch(rf"\w[\w .-]{{0,{MAX_FORK_NAME_CHARS - 1}}}", name):
        raise BadInput(
            f"Name the fork with 1 to {MAX_FORK_NAME_CHARS} letters, digits, spaces, dots and hyphens."
        )


def no_such_event(at: str) -> BadInput:
    return BadInput(f"No conversation has an event {at[:100]!r}. `pawl log --json` prints each event's id.")


class Conversations:
    def __init__(self, store: Store) -> None:
        self._store, self._record = store, store.record

    def all(self, limit: int | None = None) -> list[Conversation]:
        """The conversations, the most recently active first."""
        # A range, which the index serves: nearly all streams are episodes'. "0" follows "/".
        return self._where((streams.c.id >= _PREFIX) & (streams.c.id < "conversation0"), limit)

    def get(self, name: str) -> Conversation | None:
        return next(iter(self._where(streams.c.id == conversation_stream(name))), None)

    def fork(
        self, conversation: str = "main", at: str | None = None, name: str | None = None
    ) -> Conversation:
        """A new conversation that shares the history up to and with the event `at`. Nothing is copied.

        Without `at`, it shares all of `conversation`. Making the same fork by the same name again returns it.
        """
        if name is not None:
            check_fork_name(name)
        with self._store.db.transaction():
            cut = self._last_event(conversation) if at is None else self._event(at)
            parent = cut.stream.removeprefix(_PREFIX)
            name = name or self._free_name(parent)
            if (taken := self.get(name)) and taken.forked_at != cut.id:
                raise BadInput(f"There is a conversation {name!r} already. Give the fork another name.")
            marks = self._record.latest(
                cut.stream, ["turn_started", "replied", "turn_failed"], 1, cut.seq + 1
            )
            mid_turn = any(isinstance(mark.payload, TurnStarted) for mark in marks)
            stream = conversation_stream(name)
            self._record.open_stream(stream, "live", forked_from=cut.id)
            self._record.publish(stream, ConversationForked(parent=parent, mid_turn=mid_turn), key="fork")
            [made] = self._where(streams.c.id == stream)
        return made

    def _last_event(self, conversation: str) -> Event:
        if (found := self.get(conversation)) is None:
            raise BadInput(f"There is no conversation {conversation!r}. `pawl conversations` lists them.")
        return self._record.read(conversation_stream(conversation), after=found.events - 1)[0]

    def _event(self, at: str) -> Event:
        event = self._record.get(at)
        if event is None or not event.stream.startswith(_PREFIX):
            raise no_such_event(at)
        if isinstance(event.payload, MessageReceived):  # A message joins the history when its turn starts.
            return self._store.turns.started(event.stream, event.id) or event
        return event

    def _free_name(self, parent: str) -> str:
        stem = "-".join(re.findall(r"\w+", parent))[: MAX_FORK_NAME_CHARS // 2]
        names = (f"{stem}-fork-{number}".lstrip("-") for number in itertools.count(1))
        return next(name for name in names if self.get(name) is None)

    def _where(self, condition: ColumnElement[bool], limit: int | None = None) -> list[Conversation]:
        cut = events.alias("cut")
        query = (
            select(streams, events.c.at, cut.c.stream.label("parent"))
            # Outer, or SQLite starts from the events and reads every one.
            .outerjoin(events, (events.c.stream == streams.c.id) & (events.c.seq == streams.c.head_seq))
            .outerjoin(cut, cut.c.id == streams.c.forked_from)
            .where(condition, streams.c.head_seq > 0)
            .order_by(events.c.at.desc())
            .limit(limit)
        )
        return [
            Conversation(
                name=row.id.removeprefix(_PREFIX),
                events=row.head_seq,
                last_at=row.at,
                parent=row.parent and row.parent.removeprefix(_PREFIX),
                forked_at=row.forked_from,
            )
            for row in self._store.db.rows(query)
        ]
