"""The SQLite file in which one workspace's snapshots lie.

It is apart from the record, which never forgets and whose write lock a large snapshot would hold for seconds.
"""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pydantic import AwareDatetime, BaseModel

from sandbox.states import reachable
from substrate.encoding import digest
from substrate.errors import BadInput
from substrate.wording import counted

_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS blobs (key TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS snapshots (number INTEGER PRIMARY KEY, body TEXT NOT NULL);
"""


class Snapshot(BaseModel, frozen=True):
    number: int
    at: AwareDatetime
    label: str
    state: str
    files: int
    size: int
    call: str | None = None
    """The tool call that took it, so that a repeated call takes no second one."""
    before_rewind_to: int | None = None
    rewinding: bool = False
    """That rewind has begun and not ended."""

    @property
    def extent(self) -> str:
        return f"{counted(self.files, 'file')}, {counted(self.size, 'byte')}"


class SnapshotFile:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.transaction = self._connection = connection

    @classmethod
    @contextmanager
    def locked(cls, path: Path) -> Iterator["SnapshotFile"]:
        """The lock spans transactions, and ends with the process that holds it."""
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                with closing(sqlite3.connect(path)) as connection:
                    if not connection.execute(
                        "SELECT 1 FROM sqlite_master WHERE name = 'snapshots'"
                    ).fetchone():
                        connection.executescript(_SCHEMA)
                    yield cls(connection)
            except sqlite3.DatabaseError as error:
                raise BadInput(
                    f"The snapshots cannot be used: {error}. Free some disk space, or remove {path.name} "
                    "from PAWL_HOME/workspaces to start anew."
                ) from error

    def put(self, content: bytes) -> str:
        key = digest(content)
        # Comparing the content mends a damaged copy, on which the new snapshot would otherwise rest.
        self._connection.execute(
            "INSERT INTO blobs VALUES (?1, ?2) ON CONFLICT DO UPDATE SET content = ?2 WHERE content != ?2",
            (key, content),
        )
        return key

    def get(self, key: str) -> bytes:
        row = self._connection.execute("SELECT content FROM blobs WHERE key = ?", (key,)).fetchone()
        if row is None or digest(row[0]) != key:
            raise sqlite3.DatabaseError("a stored file is damaged")
        return bytes(row[0])

    def all(self) -> list[Snapshot]:
        """Oldest first."""
        rows = self._connection.execute("SELECT body FROM snapshots ORDER BY number")
        return [Snapshot.model_validate_json(body) for (body,) in rows]

    def save(self, snapshot: Snapshot) -> None:
        row = (snapshot.number, snapshot.model_dump_json())
        self._connection.execute("INSERT OR REPLACE INTO snapshots VALUES (?, ?)", row)

    def drop(self, snapshot: Snapshot) -> None:
        self._connection.execute("DELETE FROM snapshots WHERE number = ?", (snapshot.number,))
        needed = reachable(self, [each.state for each in self.all()])
        unused = [row for row in self._connection.execute("SELECT key FROM blobs") if row[0] not in needed]
        self._connection.executemany("DELETE FROM blobs WHERE key = ?", unused)

    def size(self) -> int:
        return int(self._connection.execute("SELECT total(length(content)) FROM blobs").fetchone()[0])
