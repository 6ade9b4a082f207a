"""Which workers are running, on whatever hosts. Each says so every few seconds, and lapses if it does not."""

import time
from typing import Literal, get_args

from pydantic import BaseModel

from substrate.database import Database
from substrate.shelves import Shelf

Queue = Literal["turns", "evaluation", "training"]
QUEUES: tuple[Queue, ...] = get_args(Queue)

BEAT_SECONDS = 5
LAPSE_SECONDS = 20


class Member(BaseModel, frozen=True):
    id: str
    host: str
    pid: int
    pid_space: str = ""
    """Workers with the same one can see each other's processes. Containers may share a host name and no more."""
    queues: tuple[Queue, ...]
    lanes: int
    """How many episodes it runs at once."""
    terms: dict[str, str] = {}
    """Digests of the settings that all workers must share, by what they cover."""
    seen: float = 0


class Roster:
    def __init__(self, database: Database) -> None:
        self._db, self._shelf = database, Shelf(database, None, "worker", Member)

    def live(self, queue: Queue | None = None) -> list[Member]:
        since = time.time() - LAPSE_SECONDS
        members = (each for each in self._shelf.all().values() if each.seen > since)
        return [each for each in members if queue is None or queue in each.queues]

    def sign(self, member: Member) -> None:
        with self._db.transaction():
            for lapsed in self._shelf.all().keys() - {each.id for each in self.live()}:
                self._shelf.remove(lapsed)
            self._shelf.put(member.id, member.model_copy(update={"seen": time.time()}))

    def leave(self, member_id: str) -> None:
        self._shelf.remove(member_id)
