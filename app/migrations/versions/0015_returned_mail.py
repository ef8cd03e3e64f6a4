"""Where returned mail comes from, and who has been erased."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

Time = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "bounce_sources",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("uid_validity", sa.BigInteger()),
        sa.Column("last_uid", sa.BigInteger()),
        sa.Column("due_at", Time),
        sa.Column("failing_since", Time),
    )
    op.create_table(
        "erased_addresses",
        sa.Column("address_hash", sa.Text(), primary_key=True),
        sa.Column("at", Time, nullable=False),
    )
