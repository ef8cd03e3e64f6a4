"""What a job needs to repeat its request, or look its mail up, after a lost reply."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("request_key", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("doubt_since", sa.DateTime(timezone=True), nullable=True))
