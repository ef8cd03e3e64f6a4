"""A staff session keeps when it began, as a user's login does."""

from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.alter_column("staff_sessions", "expires_at", new_column_name="created_at")
    earlier = "created_at - interval '12 hours'"
    if op.get_bind().dialect.name == "sqlite":
        earlier = "datetime(substr(created_at, 1, 19), '-12 hours') || substr(created_at, 20)"
    op.execute(f"UPDATE staff_sessions SET created_at = {earlier}")
