"""More of each job's context, and template versions without a sign."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    for name in ("source", "recipient_name", "subject_digest"):
        op.add_column("jobs", sa.Column(name, sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("named_by", sa.String(32), nullable=True))
    # A sign marked the jobs with a stored message, and English stood in for an unknown language.
    op.execute("""
        UPDATE jobs SET
            template_version = abs(template_version),
            named_by = CASE WHEN kind = 'message' THEN 'none' ELSE 'caller' END,
            locale = CASE WHEN template_version = 0 AND locale = 'en' THEN 'und' ELSE locale END
        WHERE group_id IS NOT NULL
    """)
    for name, columns in [
        ("ix_jobs_source", ["source", "created_at", "id"]),
        ("ix_jobs_request_id", ["request_id"]),
    ]:
        where = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(name, "jobs", columns, postgresql_where=where, sqlite_where=where)
    if op.get_bind().dialect.name == "postgresql":
        # An older web process that still runs must fail, not store a job that none can render.
        op.create_check_constraint("version", "jobs", "template_version >= 0")
        op.execute("""
            CREATE INDEX ix_jobs_tags ON jobs
            USING gin (jsonb_path_query_array(tags::jsonb, '$.*')) WHERE tags IS NOT NULL
        """)
