"""The feed's positions, webhook endpoints, and what each is owed."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

Time = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "feed_spans",
        sa.Column("position", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("first_id", sa.BigInteger(), nullable=False),
        sa.Column("last_id", sa.BigInteger(), nullable=True),
        sa.Column("created_at", Time, nullable=False),
        sa.PrimaryKeyConstraint("position", name=op.f("pk_feed_spans")),
    )
    op.create_table(
        "feed_head",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("seen_id", sa.BigInteger(), nullable=False),
        sa.Column("gaps", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_feed_head")),
    )
    op.create_table(
        "webhook_endpoints",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("sealed", sa.Text(), nullable=False),
        sa.Column("types", sa.JSON(), nullable=False),
        sa.Column("created_at", Time, nullable=False),
        sa.Column("rotated_at", Time, nullable=True),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("holder", sa.Text(), nullable=True),
        sa.Column("held_until", Time, nullable=True),
        sa.Column("answered_at", Time, nullable=True),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("failing_since", Time, nullable=True),
        sa.Column("last_failure", sa.JSON(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_webhook_endpoints")),
    )
    op.create_table(
        "webhooks",
        sa.Column("endpoint_id", sa.Text(), nullable=False),
        sa.Column("event_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("is_owed", sa.Boolean(), nullable=False),
        sa.Column("due_at", Time, nullable=True),
        sa.Column("retries_used", sa.Integer(), nullable=False),
        sa.Column("failing_since", Time, nullable=True),
        sa.Column("attempts", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["endpoint_id"],
            ["webhook_endpoints.id"],
            name=op.f("fk_webhooks_endpoint_id"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["event_id"], ["events.id"], name=op.f("fk_webhooks_event_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("endpoint_id", "event_id", name=op.f("pk_webhooks")),
    )
    op.create_index(op.f("ix_webhooks_event_id"), "webhooks", ["event_id"])
    owed = sa.text("is_owed")
    op.create_index(
        "ix_webhooks_owed",
        "webhooks",
        ["endpoint_id", "due_at"],
        postgresql_where=owed,
        sqlite_where=owed,
    )
    # All history is one span, which starts at 0 so that it is never empty. The foreign key has
    # waited for every writer of events, so no lower id can still be committed.
    op.execute("INSERT INTO feed_head SELECT 1, coalesce(max(id), 0), '[]' FROM events")
    last_id = "NULL" if op.get_bind().dialect.name == "sqlite" else "seen_id"
    op.execute(f"INSERT INTO feed_spans SELECT 0, 0, {last_id}, CURRENT_TIMESTAMP FROM feed_head")
