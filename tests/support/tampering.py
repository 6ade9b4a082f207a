"""Reaching the record from outside Pawl, on either database."""

import re
import sqlite3
from contextlib import closing

from tests.support.postgres import superuser_connection


def tamper(store, script):
    """SQLite's SQL, run by hand with no regard for foreign keys."""
    if not store.db.is_postgresql:
        with closing(sqlite3.connect(store.home.database)) as connection:
            connection.executescript(script)
        return
    script = re.sub(
        r"replace\((body|content), (.*?)\)", r"decode(replace(encode(\1, 'escape'), \2), 'escape')", script
    )
    with superuser_connection(store.home.database_url) as connection:
        connection.execute(f"SET session_replication_role = replica; {script}")


def on_disk(store):
    """All that a thief of the database would get."""
    if not store.db.is_postgresql:
        return b"".join(path.read_bytes() for path in store.home.path.glob("pawl.db*"))
    with superuser_connection(store.home.database_url) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        rows = (row for [table] in tables for row in connection.execute(f"SELECT * FROM {table}"))
        return b"\n".join(
            each if isinstance(each, bytes) else str(each).encode() for row in rows for each in row
        )
