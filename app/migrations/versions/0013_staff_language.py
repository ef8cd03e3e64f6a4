"""The language that a member of staff has chosen."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("staff", sa.Column("language", sa.Text(), nullable=True))
