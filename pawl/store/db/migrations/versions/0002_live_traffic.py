"""Watches, and the measure of each live turn."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "watches",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("change", sa.Text(), nullable=False),
        sa.Column("running", sa.Boolean(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["change"], ["changes.id"], name=op.f("fk_watches_change")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_watches")),
    )
    op.create_index(op.f("ix_watches_change"), "watches", ["change"])
    op.create_index(op.f("ix_watches_running"), "watches", ["running"])
    op.create_table(
        "served",
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("turn", sa.Text(), nullable=False),
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("watch", sa.Text(), nullable=True),
        sa.Column("body", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["turn"], ["events.id"], name=op.f("fk_served_turn")),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_served")),
        sa.UniqueConstraint("turn", name=op.f("uq_served_turn")),
    )
    op.create_index(op.f("ix_served_version"), "served", ["version"])
    op.create_index(op.f("ix_served_watch"), "served", ["watch"])
