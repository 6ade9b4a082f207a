"""The inbox and the outbox of channels."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "arrivals",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("at", sa.Float(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("held", sa.Text()),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_arrivals")),
        sa.UniqueConstraint("channel", "account", "id", name=op.f("uq_arrivals_channel_account_id")),
    )
    op.create_index("ix_arrivals_channel_outcome_at", "arrivals", ["channel", "outcome", "at"])
    op.create_index("ix_arrivals_at", "arrivals", ["at"])
    op.create_table(
        "deliveries",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("chat", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("buttons", sa.JSON(), nullable=False),
        sa.Column("turn", sa.Text()),
        sa.Column("private", sa.Boolean(), nullable=False),
        sa.Column("queued_at", sa.Float(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_deliveries")),
        sa.UniqueConstraint("key", name=op.f("uq_deliveries_key")),
    )
    op.create_index("ix_deliveries_channel_state_chat", "deliveries", ["channel", "state", "chat"])
    op.create_table(
        "delivery_parts",
        sa.Column("delivery", sa.Integer(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("doubted_at", sa.Float()),
        sa.Column("message", sa.Text()),
        sa.PrimaryKeyConstraint("delivery", "position", name=op.f("pk_delivery_parts")),
        sa.ForeignKeyConstraint(["delivery"], ["deliveries.number"], name=op.f("fk_delivery_parts_delivery")),
    )
    op.create_index("ix_delivery_parts_message", "delivery_parts", ["message"])
