"""The list of running workers, on all hosts. Each sends a heartbeat every few seconds, and expires without one."""

import functools
import time
from pathlib import Path

from pydantic import BaseModel

from pawl.settings.temporal import Queue
from pawl.store.db import collections
from pawl.store.db.database import Database
from pawl.store.db.documents import Documents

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
    trains: bool = False
    guarded: bool = False
    """`pawl up` started it."""
    terms: dict[str, str] = {}
    """Digests of the settings that all workers must share, by what they cover."""
    model: str = ""
    temporal_address: str = ""
    temporal_namespace: str = ""
    temporal_ui: str | None = None
    temporal_is_secured: bool = False
    seen: float = 0

    @property
    def is_live(self) -> bool:
        has_died = self.pid_space and self.pid_space == pid_space() and not Path(f"/proc/{self.pid}").exists()
        return self.seen > time.time() - LAPSE_SECONDS and not has_died


@functools.cache
def pid_space() -> str:
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return ""


class Roster:
    def __init__(self, database: Database) -> None:
        self._db, self._documents = database, Documents(database, None, collections.WORKERS, Member)

    def live(self, queue: Queue | None = None) -> list[Member]:
        members = (each for each in self._documents.all().values() if each.is_live)
        return [each for each in members if queue is None or queue in each.queues]

    def sign(self, member: Member) -> None:
        with self._db.transaction():
            for gone in (each for each in self._documents.all().values() if not each.is_live):
                self._documents.remove(gone.id)
            self._documents.put(member.id, member.model_copy(update={"seen": time.time()}))

    def leave(self, member_id: str) -> None:
        self._documents.remove(member_id)
