"""Notes, and the index of the live conversations."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

# Each word without its English ending, as FTS5's Porter tokenizer gives it.
_TERMS = """
CREATE FUNCTION pawl_terms(words text) RETURNS text[] LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$
    SELECT ARRAY(
        SELECT coalesce((ts_lexize('pg_catalog.english_stem', word))[1], word)
        FROM unnest(string_to_array(words, ' ')) AS word
    )
$$
"""


def upgrade() -> None:
    op.create_table(
        "notes",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=False),
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("in_force", sa.Boolean(), nullable=False),
        sa.Column("text_digest", sa.Text(), nullable=False),
        sa.Column("lesson_tool", sa.Text()),
        sa.Column("key", sa.Text()),
        sa.Column("body", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_notes")),
        sa.UniqueConstraint("holder", "id", name=op.f("uq_notes_holder_id")),
    )
    for column in ("text_digest", "lesson_tool", "key"):
        op.create_index(f"ix_notes_holder_{column}", "notes", ["holder", column])
    op.create_table(
        "passages",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("event", sa.Text(), nullable=False),
        sa.Column("stream", sa.Text(), nullable=False),
        sa.Column("person", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_passages")),
        sa.ForeignKeyConstraint(["event"], ["events.id"], name=op.f("fk_passages_event")),
        sa.UniqueConstraint("event", name=op.f("uq_passages_event")),
    )
    op.create_index("ix_passages_stream", "passages", ["stream"])
    op.create_index("ix_passages_person_stream", "passages", ["person", "stream"])
    op.create_table(
        "live_artifacts",
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("person", "name", "event", "digest", "stream")
        ),
        sa.PrimaryKeyConstraint("person", "name", "event", "digest", name=op.f("pk_live_artifacts")),
        sa.ForeignKeyConstraint(["event"], ["events.id"], name=op.f("fk_live_artifacts_event")),
        sa.ForeignKeyConstraint(["digest"], ["artifacts.digest"], name=op.f("fk_live_artifacts_digest")),
    )
    op.create_index("ix_live_artifacts_stream", "live_artifacts", ["stream"])
    if on_postgresql := op.get_bind().dialect.name == "postgresql":
        op.execute(_TERMS)
    for table in ("note_words", "passage_words"):
        if on_postgresql:
            op.execute(
                f"CREATE TABLE {table} (rowid bigint PRIMARY KEY, holder text NOT NULL, words text NOT NULL, "
                "terms text[] GENERATED ALWAYS AS (pawl_terms(words)) STORED)"
            )
            # With a list of pending entries, the planner reads the whole table for each word of a search.
            op.execute(f"CREATE INDEX {table}_terms ON {table} USING gin (terms) WITH (fastupdate = off)")
        else:
            op.execute(f"CREATE VIRTUAL TABLE {table} USING fts5(holder, words, tokenize='porter ascii')")
    # The first search indexes what is there already, so that an upgrade does not wait for it.
    op.execute(
        "INSERT INTO shelves (shelf, name, body) SELECT 'unindexed', id, "
        """'{"through":' || head_seq || '}' FROM streams WHERE scope = 'live' AND id LIKE 'conversation/%'"""
    )
