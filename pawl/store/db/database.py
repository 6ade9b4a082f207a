"""Connections, transactions and migrations."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    Executable,
    PoolProxiedConnection,
    Row,
    Table,
    create_engine,
    event,
    inspect,
    text,
)
from sqlalchemy.exc import DatabaseError

from pawl.base.errors import DatabaseUnavailable, NoAgent, NotReady
from pawl.settings.database import DatabaseUrl
from pawl.store.db.prepared import Prepared, prepared

REVISION = "0009"
LOCK_WAIT_SECONDS = 30
QUIET_SECONDS = 15


class Database:
    def __init__(self, place: Path | DatabaseUrl, *, create: bool = True, up_to: str = REVISION) -> None:
        """Connect and migrate. Without `create`, a database with no Pawl tables is untouched: raises `NoAgent`.

        An earlier schema in `up_to` is for loading rows that an earlier Pawl wrote.
        """
        self.place = place
        self.is_postgresql = isinstance(place, DatabaseUrl)
        self._backend = _backend(place)
        self._engine = self._backend.engine
        self._open = threading.local()
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            try:
                self._migrate(create, up_to)
            except DatabaseUnavailable as error:
                raise NotReady(str(error)) from error
            except DatabaseError as error:
                remedy = (
                    "Give Pawl a database of its own."
                    if self.is_postgresql
                    else "Check the disk and the file's permissions, or run `pawl restore FILE` in a new home."
                )
                raise NotReady(f"The record at {place} cannot be opened: {error.orig}. {remedy}") from error
            on_failure.pop_all()

    @contextmanager
    def transaction(self, *, write: bool = True, durable: bool = True) -> Iterator[Connection]:
        """One transaction, which nested calls join. Never await inside it: it belongs to the thread.

        A writer takes the lock at once, so nothing that it reads can change before it commits.
        A reader sees one snapshot, and must not write.
        Unless `durable`, SQLite leaves its flush to the next transaction, and a power cut before that may undo it.
        """
        if joined := getattr(self._open, "connection", None):
            yield joined
            return
        with self._backend.transaction(write=write, durable=durable) as connection:
            self._open.connection = connection
            try:
                yield connection
            finally:
                self._open.connection = None

    def rows(self, query: Executable, **parameters: object) -> Sequence[Row[Any]]:
        if again := self._prepared(query, parameters):
            return again.run(self._driver, parameters).rows
        with self._reader() as connection:
            return connection.execute(query, parameters).all()

    def row(self, query: Executable, **parameters: object) -> Row[Any] | None:
        if again := self._prepared(query, parameters):
            return next(iter(again.run(self._driver, parameters, first_only=True).rows), None)
        with self._reader() as connection:
            return connection.execute(query, parameters).first()

    def value(self, query: Executable, **parameters: object) -> Any:
        row = self.row(query, **parameters)
        return None if row is None else row[0]

    def execute(self, statement: Executable, **parameters: object) -> int:
        """Returns the number of rows changed."""
        with self.transaction() as connection:
            if again := self._prepared(statement, parameters):
                return again.run(self._driver, parameters).changed
            return connection.execute(statement, parameters).rowcount

    def insert(self, table: Table, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            with self.transaction() as connection:
                connection.execute(table.insert(), rows)

    def copy_from(self, other: "Database", table: Table) -> None:
        self.insert(table, [row._asdict() for row in other.rows(table.select())])

    def answers(self) -> bool:
        try:
            return bool(self.value(text("SELECT 1")))
        except DatabaseUnavailable:
            return False

    def resume_numbering(self) -> None:
        """Move auto-increment counters past the highest row, after rows were copied in with their numbers."""
        with self.transaction() as connection:
            self._backend.resume_numbering(connection)

    def compact(self) -> bool:
        """Rewrite the files without their free space, and so without a trace of what was deleted.

        Writers wait meanwhile. Returns False if a reader kept SQLite from emptying its write-ahead log.
        """
        return self._backend.compact()

    def size(self) -> tuple[int, int]:
        """The bytes that the database takes on disk, and how many of them are known to be free."""
        return self._backend.size()

    def close(self) -> None:
        self._engine.dispose()

    def _reader(self) -> AbstractContextManager[Connection]:
        """A connection for one query, which sees a consistent state without a transaction around it."""
        joined = getattr(self._open, "connection", None)
        return nullcontext(joined) if joined else self._engine.connect()

    def _driver(self) -> AbstractContextManager[PoolProxiedConnection]:
        """As `_reader`, the driver's own connection."""
        joined = getattr(self._open, "connection", None)
        return nullcontext(joined.connection) if joined else closing(self._engine.raw_connection())

    def _prepared(self, statement: Executable, parameters: dict[str, object]) -> Prepared | None:
        return None if self.is_postgresql else prepared(statement, parameters)

    def _migrate(self, create: bool, up_to: str) -> None:
        with self.transaction(write=False) as connection:
            known = inspect(connection).has_table("alembic_version")
            revision = self.value(text("SELECT version_num FROM alembic_version")) if known else None
        if revision == up_to:
            return
        if revision is None and not create:
            raise NoAgent(f"There is no agent in {self.place}. Run `pawl init`.")
        if revision is not None and revision > REVISION:
            raise NotReady(f"This home was written by a newer Pawl (schema {revision}). Upgrade Pawl.")
        # Alembic is slow to import, and nearly every start finds nothing to do.
        from alembic import command
        from alembic.config import Config

        with self.transaction() as connection:
            config = Config(attributes={"connection": connection})
            location = str(Path(__file__).with_name("migrations"))
            config.set_main_option("script_location", location.replace("%", "%%"))
            command.upgrade(config, up_to)


class Writes:
    """Spares one poller its queries while no process writes. A look at SQLite's log file costs far less.

    A commit shows only some time after it is in that file, so the poller goes on for a while after each. It also
    looks now and then for no reason, so that nothing hangs on the file's time.
    """

    def __init__(self, database: Database) -> None:
        self._log = Path(f"{database.place}-wal") if isinstance(database.place, Path) else None
        self._looked_at = 0.0

    def may_be_new(self) -> bool:
        now = time.time()
        with suppress(OSError):
            written = self._log.stat().st_mtime if self._log else now
            if written + QUIET_SECONDS < self._looked_at <= now < self._looked_at + QUIET_SECONDS:
                return False
        self._looked_at = now
        return True


class _Backend(Protocol):
    engine: Engine

    def transaction(self, *, write: bool, durable: bool) -> AbstractContextManager[Connection]: ...

    def resume_numbering(self, connection: Connection) -> None: ...

    def compact(self) -> bool: ...

    def size(self) -> tuple[int, int]: ...


def _backend(place: Path | DatabaseUrl) -> _Backend:
    if isinstance(place, Path):
        return _File(place)
    from pawl.store.db.postgres.server import Server

    return Server(place, LOCK_WAIT_SECONDS)


class _File:
    def __init__(self, path: Path) -> None:
        self.engine = create_engine(
            URL.create("sqlite", database=str(path)),
            connect_args={"timeout": LOCK_WAIT_SECONDS, "isolation_level": None},
            hide_parameters=True,
            max_overflow=-1,
        )
        event.listen(self.engine, "connect", _configure)

    @contextmanager
    def transaction(self, *, write: bool, durable: bool) -> Iterator[Connection]:
        with self.engine.begin() as connection:
            if connection.info.get("durable", True) != durable:
                connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                connection.info["durable"] = durable
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    def resume_numbering(self, connection: Connection) -> None:
        """Nothing to do: SQLite continues from the highest number by itself."""

    def compact(self) -> bool:
        with self.engine.connect() as connection:
            # The index only marks a deleted text, and keeps its words until its segments are merged.
            for index in ("passage_words", "note_words"):
                connection.exec_driver_sql(f"INSERT INTO {index} ({index}) VALUES ('optimize')")
            connection.exec_driver_sql("VACUUM")
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]

    def size(self) -> tuple[int, int]:
        with self.engine.connect() as connection:
            page, used, free = (
                connection.exec_driver_sql(f"PRAGMA {name}").scalar_one()
                for name in ("page_size", "page_count", "freelist_count")
            )
        return page * used, page * free


def _configure(connection: Any, _record: object) -> None:
    # FULL, because an acknowledged message has to survive a power cut.
    for pragma in (
        "journal_mode=WAL",
        "synchronous=FULL",
        "fullfsync=ON",
        "foreign_keys=ON",
        f"journal_size_limit={2**26}",
    ):
        connection.execute(f"PRAGMA {pragma}")
