"""Turns PostgreSQL's errors into messages with a cause and a remedy."""

import psycopg
from sqlalchemy.exc import OperationalError

from pawl.base.errors import BadInput, DatabaseUnavailable
from pawl.settings.database import DatabaseUrl

LOCK_TIMEOUT = "55P03"
_LOG_IN = "refuses the user or the password", "Correct `database.url`, or the server's pg_hba.conf."
_FULL = "is out of disk space", "Make room on its server. What was stored before is safe."
_CROWDED = "has no connection to spare", "Raise its `max_connections`, or run fewer workers."
_ABSENT = "does not exist", "Create it with `createdb`, or correct `database.url`."
_READ_ONLY = "is read-only", "Point `database.url` at the primary server, and check that its disk has room."
_DOWN = "does not answer", "Start it, or check `database.url`. A running Pawl connects again by itself."
_BY_STATE = {
    "25006": _READ_ONLY,
    "25P03": ("ended a write that had stalled", "Nothing of that write was stored. Try again."),
    "42501": ("denies a right that Pawl needs", "Make the user in `database.url` the database's owner."),
    "53100": _FULL,
    "53200": ("is out of memory", "Give its server more, or run fewer workers."),
    "57014": ("cancelled a query", "Try again, and check its `statement_timeout`."),
    LOCK_TIMEOUT: ("is kept busy by another writer", "Try again. `pg_stat_activity` shows who writes."),
}
# libpq gives no code for a failure to connect.
_BY_WORDS = {
    "authentication failed": _LOG_IN,
    "no password supplied": _LOG_IN,
    "pg_hba.conf": _LOG_IN,
    'role "': _LOG_IN,
    "No space left": _FULL,
    "too many clients": _CROWDED,
    "too many connections": _CROWDED,
    "connection slots": _CROWDED,
    'FATAL: database "': _ABSENT,
    "certificate": ("cannot be trusted", "Check `sslmode` and `sslrootcert` in `database.url`."),
    "invalid connection option": ("cannot be reached as asked", "Correct the options in `database.url`."),
}


class Outage(DatabaseUnavailable, OperationalError):
    """PostgreSQL is unavailable. Also a SQLAlchemy error, so that code which handles SQLite's errors handles it."""

    def __init__(self, message: str, cause: Exception) -> None:
        OperationalError.__init__(self, None, None, cause)
        self.args = (message,)

    def __str__(self) -> str:
        return str(self.args[0])


def explain(error: psycopg.Error, url: DatabaseUrl) -> Exception | None:
    """The error to raise in place of the driver's. None if only a bug in Pawl can have caused it."""
    said = " ".join((error.diag.message_primary or str(error).partition("\n")[0]).split())
    if error.sqlstate == "54000":
        return BadInput(f"A name or an id is too long for PostgreSQL ({said}). Use a shorter one.")
    by_words = (meaning for words, meaning in _BY_WORDS.items() if words in said and not error.sqlstate)
    meaning = _BY_STATE.get(error.sqlstate or "") or next(by_words, None)
    if meaning is None and not isinstance(error, psycopg.OperationalError):
        return None
    cause, remedy = meaning or _DOWN
    return Outage(f"The database at {url} {cause} ({said.rstrip('.')}). {remedy}", error)
