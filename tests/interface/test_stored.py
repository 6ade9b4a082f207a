import re
import sqlite3
from contextlib import closing
from pathlib import Path

from evals.episodes.results import Episode
from pawl.base.home import Home
from pawl.store.changes.change import Change
from pawl.store.changes.traffic import Served
from pawl.store.changes.watches import Watch
from pawl.store.memory.notes import Note
from pawl.store.record.events import Event
from pawl.store.versions.weights import Adapter
from tests.interface.fields import fields
from tests.interface.snapshot import check
from tests.interface.source import arguments_of

BODIES = {
    "adapter": Adapter,
    "change": Change,
    "episode": Episode,
    "note": Note,
    "served": Served,
    "watch": Watch,
}
"""Stored as JSON in a column or an artifact."""
COLUMNS = """
SELECT t.name, c.name, c.type, c."notnull", c.pk FROM pragma_table_list t, pragma_table_info(t.name) c
WHERE t.schema = 'main' AND t.type IN ('table', 'virtual') AND t.name NOT LIKE 'sqlite%'
"""


def columns(database):
    with closing(sqlite3.connect(database)) as connection:
        for table, name, kind, required, key in connection.execute(COLUMNS).fetchall():
            yield f"table {table}.{name}: {kind or 'TEXT'}{' NOT NULL' * required}{', key' * bool(key)}"


def shelves():
    for collection, model in arguments_of("Documents", 2, 3):
        name = collection.name
        yield f'shelf "{name}"'
        yield from (f'shelf "{name}" {each}' for each in fields(model))


def files():
    home = Home(Path())
    for name, member in vars(Home).items():
        if isinstance(member, property) and isinstance(path := getattr(home, name), Path):
            yield f"file {path}"


def test_events_keep_their_kinds_and_fields():
    check("events", (re.sub(r"^payload<(\w+)>", r"\1", each) for each in fields(Event)))


def test_what_is_stored_keeps_its_keys(empty_database):
    bodies = (f"body {name}.{each}" for name, model in BODIES.items() for each in fields(model))
    check("stored", columns(empty_database), shelves(), bodies, files())
