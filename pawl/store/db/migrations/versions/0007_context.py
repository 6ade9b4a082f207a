"""An index for the latest event of one kind."""

from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_index(
        op.f("ix_events_stream_kind_seq"), "events", ["stream", "kind", "seq"], if_not_exists=True
    )
