"""Saves and loads the database's rows, in a format that is the same for SQLite and PostgreSQL.

A page, `record/TABLE/N.jsonl`, has the columns' names on its first line and a row on each other. Bytes are written
as text if they are UTF-8, and else as `{"base64": ...}`. A long value is `{"apart": true}`, and lies as it is in a
member of its own before the page, `N.value`. The full-text indexes are left out, and built again.
"""

import base64
import graphlib
import itertools
import json
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import JSON, Column, LargeBinary, MetaData, Row, Table, Text, insert, select, tuple_
from sqlalchemy.exc import IntegrityError

from pawl.admin.backup.archive import PIECE_BYTES, Flawed, Member, Reader, Writer
from pawl.store.db.database import Database
from pawl.store.db.schema import artifacts, metadata, versions
from pawl.store.db.schema.memory import FULL_TEXT_TABLES

LONG_VALUE = 64 * 1024
MAX_LONG_BYTES = 1_000_000_000
"""The limit for one row, which is as much as SQLite or PostgreSQL can hold."""
_PAGE_ROWS = 200
_APART = {"apart": True}


def pages(database: Database, table: Table) -> Iterator[Sequence[Row[Any]]]:
    """A table's rows in pages, each row after those that it refers to. Call it in a transaction."""
    if table is versions:  # A row is only a few hashes and a line.
        found = {row.id: row for row in database.rows(select(table).order_by(table.c.id))}
        parents = {row.id: [row.parent] if row.parent else [] for row in found.values()}
        yield [found[each] for each in graphlib.TopologicalSorter(parents).static_order()]
        return
    key = list(table.primary_key)
    query = select(table).order_by(*key).limit(1 if table is artifacts else _PAGE_ROWS)
    page = database.rows(query)
    while page:
        yield page
        page = database.rows(query.where(tuple_(*key) > tuple(page[-1]._mapping[each] for each in key)))


def save(database: Database, writer: Writer) -> None:
    for table in metadata.sorted_tables:
        _save_table(database, table, writer)


def _save_table(database: Database, table: Table, writer: Writer) -> None:
    names = (f"record/{table.name}/{number:07}" for number in itertools.count(1))
    heading, lines = _line(table.c.keys()), bytearray()
    for row in itertools.chain.from_iterable(pages(database, table)):
        written = [_encode(column, value) for column, value in zip(table.c, row, strict=True)]
        long = [value for value, form in zip(row, written, strict=True) if form is _APART]
        for value in long:
            writer.put(f"{next(names)}.value", value if isinstance(value, bytes) else value.encode())
        lines += _line(written)
        if long or len(lines) >= PIECE_BYTES:
            writer.put(f"{next(names)}.jsonl", heading + lines)
            lines.clear()
    if lines:
        writer.put(f"{next(names)}.jsonl", heading + lines)


def _line(values: list[Any]) -> bytes:
    return json.dumps(values, separators=(",", ":")).encode() + b"\n"


def _encode(column: Column[Any], value: Any) -> Any:
    if value is None or not isinstance(column.type, Text | LargeBinary):
        return value
    if len(value) > LONG_VALUE:
        return _APART
    try:
        return value.decode() if isinstance(value, bytes) else value
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(value).decode()}


class Loader:
    """Loads rows into an empty database of the backup's own schema, which need not be today's."""

    def __init__(self, database: Database) -> None:
        self._db, self._long, found = database, deque[bytes](), MetaData()
        with database.transaction() as connection:
            found.reflect(
                connection, only=lambda name, _: not name.startswith(("alembic_", *FULL_TEXT_TABLES))
            )
        self._tables = found.tables

    def load(self, member: Member, reader: Reader) -> None:
        if len(member.parts) != 3 or (table := self._tables.get(member.parts[1])) is None:
            raise Flawed(f"{member.name[:200]!r} belongs to no table")
        if member.name.endswith(".value"):
            self._long.append(reader.whole(MAX_LONG_BYTES - sum(map(len, self._long))))
            return
        try:
            names, *rows = map(json.loads, reader.whole().splitlines())
            columns = [table.c[name] for name in names]
            decoded = [
                {column.name: self._decode(column, value) for column, value in zip(columns, row, strict=True)}
                for row in rows
            ]
            with self._db.transaction() as connection:
                connection.execute(insert(table), decoded)
        except (ValueError, LookupError, TypeError, RecursionError, IntegrityError) as error:
            raise Flawed(f"the rows of {member.name[:200]!r} do not fit their table") from error

    def _decode(self, column: Column[Any], value: Any) -> Any:
        if value is None or isinstance(column.type, JSON):
            return value
        if isinstance(column.type, LargeBinary):
            if value == _APART:
                return self._long.popleft()
            return value.encode() if isinstance(value, str) else base64.b64decode(value["base64"])
        value = self._long.popleft().decode() if value == _APART else value
        if not isinstance(value, column.type.python_type):
            raise TypeError(column.name)
        return value


def copy(source: Database, target: Database) -> None:
    """Copy all rows between two databases of today's schema. Call it in a transaction of the target."""
    with source.transaction(write=False), target.transaction() as connection:
        for table in metadata.sorted_tables:
            for page in pages(source, table):
                connection.execute(insert(table), [row._asdict() for row in page])
    target.resume_numbering()
