"""Stored messages, a job's subject and tags, and the cause of a refused request."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "messages",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sender", sa.Text(), nullable=True),
        sa.Column("shown_from", sa.Text(), nullable=True),
        sa.Column("headers", sa.JSON(), nullable=False),
        sa.Column("attachments", sa.JSON(), nullable=False),
        sa.Column("chunks", sa.Integer(), nullable=True),
        sa.Column("is_private", sa.Boolean(), nullable=False),
        sa.Column("is_erased", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_messages")),
    )
    op.create_table(
        "message_chunks",
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["message_id"],
            ["messages.id"],
            name=op.f("fk_message_chunks_message_id"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("message_id", "number", name=op.f("pk_message_chunks")),
    )
    op.add_column("jobs", sa.Column("subject", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("tags", sa.JSON(), nullable=True))
    op.add_column("jobs", sa.Column("group_id", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("listed_as", sa.String(32), nullable=True))
    op.add_column("jobs", sa.Column("message_size", sa.Integer(), nullable=True))
    op.add_column("skipped_requests", sa.Column("cause", sa.Text(), nullable=True))
    for name, table, columns, condition in [
        ("ix_jobs_group", "jobs", ["group_id"], "group_id IS NOT NULL"),
        ("ix_jobs_message_id", "jobs", ["message_id"], "group_id IS NOT NULL"),
        ("ix_messages_kept", "messages", ["is_erased", "created_at"], "chunks IS NOT NULL"),
    ]:
        where = sa.text(condition)
        op.create_index(name, table, columns, postgresql_where=where, sqlite_where=where)
