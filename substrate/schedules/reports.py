"""How a task's recipient hears from it, and how the agent learns what they heard."""

from pydantic import BaseModel

from substrate.database import Database
from substrate.encoding import excerpt
from substrate.events import TurnStarted
from substrate.events.schedules import ReportsRecalled, TaskReported
from substrate.notices import Notices
from substrate.outbox import Outbox
from substrate.record import Record
from substrate.schedules import wording
from substrate.schedules.tasks import Task
from substrate.shelves import Shelf
from substrate.turns import Turns, conversation_stream

MOST_RECALLED = 3


class Unrecalled(BaseModel, frozen=True):
    texts: list[str] = []


class Reports:
    def __init__(
        self, database: Database, record: Record, turns: Turns, outbox: Outbox, notices: Notices
    ) -> None:
        self._db, self._record, self._outbox, self._notices = database, record, outbox, notices
        self._unrecalled = Shelf(database, None, "unrecalled reports", Unrecalled)
        turns.on_start.append(self._recall)

    def send(self, task: Task, text: str, key: str, turn: str | None = None) -> None:
        recipient, key = task.recipient, f"{task.id}:{key}"
        stream = conversation_stream(recipient.conversation)
        with self._db.transaction():
            self._record.publish(stream, report := TaskReported(task=task.id, text=text), key)
            texts = [
                *(self._unrecalled.get(stream) or Unrecalled()).texts,
                excerpt(text, wording.RECALLED_CHARS),
            ]
            self._unrecalled.put(stream, Unrecalled(texts=texts[-MOST_RECALLED:]))
            if recipient.reply_to:
                self._outbox.put(recipient.reply_to, text, key, turn)
            else:
                self._notices.report(report)

    def _recall(self, stream: str, started: TurnStarted) -> None:
        """At the start of a turn, because nothing may be put into a prompt that a model has already seen."""
        if not started.sender.is_guest and (waiting := self._unrecalled.get(stream)):
            self._unrecalled.remove(stream)
            self._record.append(
                stream, ReportsRecalled(turn=started.turn, text=wording.recalled(waiting.texts))
            )
