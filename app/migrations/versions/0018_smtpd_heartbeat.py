"""A heartbeat for the SMTP door. Its row has no `seen_at`, so nothing takes it for a worker."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    with op.batch_alter_table("heartbeats") as table:
        table.alter_column("seen_at", nullable=True)
        table.add_column(sa.Column("smtpd_seen_at", sa.DateTime(timezone=True), nullable=True))
