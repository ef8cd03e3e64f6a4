"""Staff logins are counted with every other rate. The table held only the last ten minutes."""

from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.drop_table("staff_login_attempts")
