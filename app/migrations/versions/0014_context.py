"""More of each job's context, no code of closed mail, and template versions without a sign."""

import sqlalchemy as sa
from alembic import op

from app.content.codes import hide_codes, hide_codes_in_file_name

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    for name in ("source", "recipient_name", "subject_digest"):
        op.add_column("jobs", sa.Column(name, sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("named_by", sa.String(32), nullable=True))
    for name in ("code", "field"):
        op.add_column("skipped_requests", sa.Column(name, sa.Text(), nullable=True))
    # A sign marked the jobs with a stored message, and English stood in for an unknown language.
    op.execute("""
        UPDATE jobs SET
            template_version = abs(template_version),
            named_by = CASE WHEN kind = 'message' THEN 'none' ELSE 'caller' END,
            locale = CASE WHEN template_version = 0 AND locale = 'en' THEN 'und' ELSE locale END
        WHERE group_id IS NOT NULL
    """)
    _hide_codes()
    for name, columns in [
        ("ix_jobs_source", ["source", "created_at", "id"]),
        ("ix_jobs_request_id", ["request_id"]),
    ]:
        where = sa.text(f"{columns[0]} IS NOT NULL")
        op.create_index(name, "jobs", columns, postgresql_where=where, sqlite_where=where)
    # An older web process that still runs must fail, not store a job that none can render.
    if op.get_bind().dialect.name == "sqlite":
        op.execute("""
            CREATE TRIGGER ck_jobs_version BEFORE INSERT ON jobs WHEN NEW.template_version < 0
            BEGIN SELECT RAISE(ABORT, 'template_version is negative'); END
        """)
    else:
        op.create_check_constraint("version", "jobs", "template_version >= 0")
        op.execute("""
            CREATE INDEX ix_jobs_tags ON jobs
            USING gin (jsonb_path_query_array(tags::jsonb, '$.*')) WHERE tags IS NOT NULL
        """)


def _hide_codes() -> None:
    """Of unnamed mail, and of private mail, in which a code with no digit was left to be seen."""
    conn, after = op.get_bind(), ""
    closed = sa.text("""
        SELECT jobs.id, group_id, subject, headers, attachments
        FROM jobs JOIN messages ON messages.id = group_id
        WHERE jobs.id > :after AND template_version = 0 AND (kind = 'message' OR is_private)
        ORDER BY jobs.id LIMIT 5000
    """).columns(headers=sa.JSON, attachments=sa.JSON)
    set_subject = sa.text("UPDATE jobs SET subject = :subject WHERE id = :id")
    set_message = sa.text(
        "UPDATE messages SET headers = :labels, attachments = :files WHERE id = :id"
    ).bindparams(sa.bindparam("labels", type_=sa.JSON), sa.bindparam("files", type_=sa.JSON))
    while jobs := conn.execute(closed, {"after": after}).all():
        subjects, messages = [], []
        for job in jobs:
            if job.subject and (subject := hide_codes(job.subject)) != job.subject:
                subjects.append({"id": job.id, "subject": subject})
            files = [
                f | {"filename": hide_codes_in_file_name(f["filename"])} for f in job.attachments
            ]
            labels = {k: v for k, v in job.headers.items() if k.lower() in ("x-tags", "x-metadata")}
            messages.append({"id": job.group_id, "labels": labels, "files": files})
        if subjects:
            conn.execute(set_subject, subjects)
        conn.execute(set_message, messages)
        after = jobs[-1].id
