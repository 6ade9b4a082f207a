"""A statement's first use goes through SQLAlchemy, and later ones straight to SQLite. Nobody can tell."""

import os
import time
from types import SimpleNamespace

import pytest
from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Float,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    bindparam,
    func,
    insert,
    select,
    text,
)
from sqlalchemy.exc import IntegrityError

from pawl.store.db import database
from pawl.store.db.database import Database
from pawl.store.db.schema import metadata

THINGS = Table(
    "things",
    MetaData(),
    Column("id", Integer, primary_key=True),
    *(Column(kind.__name__.lower(), kind) for kind in (Text, Boolean, Float, LargeBinary, JSON)),
)
THING = {"text": "private", "boolean": True, "float": 1.0, "largebinary": b"\0\xff", "json": {"a": [None]}}


@pytest.fixture
def db(tmp_path):
    database = Database(tmp_path / "record.db")
    with database.transaction() as connection:
        THINGS.create(connection)
    yield database
    database.close()


def test_a_repeated_statement_stores_and_gives_the_same_values(db):
    add = insert(THINGS)
    assert [db.execute(add, **THING) for _ in range(3)] == [1, 1, 1]
    chosen = select(THINGS, (func.length(THINGS.c.text) > 3).label("is_long")).order_by(THINGS.c.id)
    chosen = chosen.where(THINGS.c.id.in_(bindparam("ids")))
    for ids in ([1, 2, 3], [1, 2, 3], [2], []):
        found = [row._asdict() for row in db.rows(chosen, ids=ids)]
        assert repr(found) == repr([{"id": each, **THING, "is_long": True} for each in ids])
        assert db.value(chosen, ids=ids) == next(iter(ids), None)


def test_a_repeated_statement_fails_in_the_same_way_and_its_error_quotes_no_value(db):
    add = insert(THINGS)
    for _ in range(2):
        with pytest.raises(IntegrityError) as raised, db.transaction():
            db.execute(insert(THINGS), id=1)
            db.execute(add, id=1, **THING)
        assert "private" not in str(raised.value)
        assert db.rows(select(THINGS)) == []


def test_no_column_has_a_default_that_a_repeated_statement_would_miss():
    columns = [column for table in metadata.tables.values() for column in table.columns]
    assert columns and not [column for column in columns if column.default or column.onupdate]


def test_only_the_transaction_that_asks_for_it_goes_without_a_flush(db):
    normal, full, levels = 1, 2, []
    for durable in (True, False, True):
        with db.transaction(durable=durable), db.transaction(durable=False):
            levels.append(db.value(text("PRAGMA synchronous")))
    assert levels == [full, normal, full]


def test_a_poller_is_spared_only_while_nothing_is_written_and_never_for_long(db, monkeypatch):
    quiet, now = database.QUIET_SECONDS, time.time()
    monkeypatch.setattr(database, "time", SimpleNamespace(time=lambda: now))
    writes = database.Writes(db)

    def looks(*steps):
        nonlocal now
        os.utime(f"{db.place}-wal", (0, now := now - 10 * quiet))
        return [writes.may_be_new() for step in steps if (now := now + step)]

    assert looks(1, 1, quiet, 1, quiet, 1) == [True, True, True, False, True, False]
    db.execute(text("CREATE TABLE more (name)"))
    assert writes.may_be_new()
