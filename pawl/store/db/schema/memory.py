"""The tables of notes and of the conversation index. Their full-text tables are in `pawl/store/db/fulltext.py`."""

from sqlalchemy import Boolean, Column, ForeignKey, Index, Integer, Table, Text, UniqueConstraint

from pawl.store.db.schema import metadata

FULL_TEXT_TABLES = ("note_words", "passage_words")

# A note that is forgotten keeps its row without its text, so that its id is never given to another.
notes = Table(
    "notes",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("id", Integer, nullable=False),
    Column("in_force", Boolean, nullable=False),
    Column("text_digest", Text, nullable=False),
    Column("lesson_tool", Text),
    Column("key", Text),
    Column("body", Text, nullable=False),
    UniqueConstraint("holder", "id"),
    Index("ix_notes_holder_text_digest", "holder", "text_digest"),
    Index("ix_notes_holder_lesson_tool", "holder", "lesson_tool"),
    Index("ix_notes_holder_key", "holder", "key"),
)

passages = Table(
    "passages",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("event", Text, ForeignKey("events.id"), nullable=False, unique=True),
    Column("stream", Text, nullable=False, index=True),
    Column("person", Text, nullable=False),
    Index("ix_passages_person_stream", "person", "stream"),
)

# The artifacts that a live conversation has named. The agent can read no others.
live_artifacts = Table(
    "live_artifacts",
    metadata,
    Column("person", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("event", Text, ForeignKey("events.id"), primary_key=True),
    Column("digest", Text, ForeignKey("artifacts.digest"), primary_key=True),
    Column("stream", Text, nullable=False, index=True),
)
