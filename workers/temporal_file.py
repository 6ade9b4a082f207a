"""The embedded Temporal's database. The record holds all that matters, so a damaged one is only moved aside."""

import logging
import sqlite3
from contextlib import closing
from pathlib import Path

from substrate.home import Home

log = logging.getLogger(__name__)

_SIDE_FILES = ("-journal", "-wal", "-shm")


def set_aside_if_damaged(home: Home) -> None:
    """Call it while Temporal is not running. It then starts empty, and the worker's sweep fills it."""
    path = home.temporal_database
    if path.exists():
        if (damage := _damage(path)) is None:
            return
        aside = path.replace(path.with_name(f"{path.name}.damaged"))
        log.warning("%s is damaged (%s). It is now %s, and is rebuilt from the record.", path, damage, aside)
    for ending in _SIDE_FILES:
        path.with_name(path.name + ending).unlink(missing_ok=True)


def _damage(path: Path) -> str | None:
    try:
        with closing(sqlite3.connect(path)) as connection:
            # Temporal creates its tables only if there is no file, so it never gets past an empty one.
            if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'namespaces'").fetchone():
                return "its tables are missing"
            [found] = connection.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        # A full disk, a lock or a schema that this SQLite is too old for says nothing about the file.
        broken = error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
        return str(error) if broken and "database schema" not in str(error) else None
    return None if found == "ok" else " ".join(found.split())
