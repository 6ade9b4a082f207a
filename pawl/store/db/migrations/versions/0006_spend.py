"""Running totals of the spend ledger."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "spend_totals",
        sa.Column("day", sa.Text(), nullable=False),
        sa.Column("purpose", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("change", sa.Text(), nullable=False),
        sa.Column("micro_usd", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("day", "purpose", "model", "change", name=op.f("pk_spend_totals")),
    )
    op.create_index(op.f("ix_spend_totals_change"), "spend_totals", ["change"], unique=False)
    find = "strpos" if op.get_bind().dialect.name == "postgresql" else "instr"
    op.execute(
        f"""
        INSERT INTO spend_totals (day, purpose, model, change, micro_usd)
        SELECT day, CASE WHEN stream LIKE 'conversation/%' THEN 'chat' ELSE 'improvement' END, model,
            CASE WHEN stream LIKE 'change-%' THEN substr(stream, 1, {find}(stream || '/', '/') - 1) ELSE '' END,
            sum(micro_usd)
        FROM spend GROUP BY 1, 2, 3, 4
        """
    )
