"""What the migration makes of the ready-made mail that the release before it stored."""

from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import select, text

from app import migrations
from app.outbox import messages
from app.outbox.models import Message

JOB = """
    INSERT INTO jobs (id, kind, template_version, locale, recipient, address_hash, variables,
        has_secrets, message_id, subject, group_id, dedupe_key, key_is_derived, fingerprint,
        priority, deadline_seconds, resend_unknown, unsubscribable, status, attempts, retries_used,
        maybe_sent, handing_over, created_at, due_at, deadline_at)
    VALUES (:id, :kind, :version, 'en', 'ana@example.com', '', '{}', false, '', :subject, :id, :id,
        false, '', 1, 60, false, false, 'sent', 1, 0, false, false, :at, :at, :at)
"""
MESSAGE = """
    INSERT INTO messages (id, created_at, headers, attachments, is_private, is_erased)
    VALUES (:id, :at, '{"X-Code": "QWERTY", "X-Tags": "[1]"}',
        '[{"filename": "QWERTY.txt"}]', :private, false)
"""


@pytest.fixture
def database_url(empty_database_url):
    return empty_database_url


def test_unnamed_and_private_mail_loses_its_codes_and_named_mail_keeps_all(site):
    config = Config()
    config.set_main_option("script_location", str(Path(migrations.__file__).parent))
    stored = [
        ("message", 0, False),
        ("reset", 0, True),
        ("welcome", 0, False),
        ("welcome", -1, False),
    ]
    with site.transaction() as conn:
        config.attributes.update(connection=conn, version_table=migrations.VERSION_TABLES[0])
        command.upgrade(config, "0013")
        for n, (kind, version, private) in enumerate(stored):
            row = {"id": f"job_{n}", "kind": kind, "version": version, "private": private}
            row |= {"subject": "Use QWERTY", "at": f"2026-12-01 10:00:0{n}.000000"}
            conn.execute(text(JOB), row)
            conn.execute(text(MESSAGE), row)

    assert site.cli("db", "upgrade").exit_code == 0

    both = zip(site.jobs(), site.rows(select(Message).order_by(Message.id)), strict=True)
    assert [
        (
            job.template_version,
            job.locale,
            messages.is_closed(job, message),
            repr((job, message)).count("QWERTY"),
        )
        for job, message in both
    ] == [(0, "und", True, 0), (0, "und", True, 0), (0, "und", False, 3), (1, "en", False, 3)]
    assert {message.headers["X-Tags"] for message in site.rows(select(Message))} == {"[1]"}


def test_a_retry_has_the_fingerprint_that_the_release_before_gave_it(site):
    """Else a mail that was accepted just before an upgrade could be sent again after it."""
    assert site.cli("db", "upgrade").exit_code == 0
    raw = (
        b"To: ana@example.com\r\nSubject: Reset your password\r\nContent-Language: de\r\n"
        b"Message-ID: <1@a>\r\n\r\nLink\r\n"
    )

    assert site.send(None, None, mime=raw).dedupe_key == "message:d1f3122cae8ed28241a43642028d6cfa"
    keyed = site.send(None, None, mime=raw, dedupe_key="k")
    assert site.job(keyed).fingerprint == "6fdbbd98666e60cf2d47e23ed59dd32d"
    assert site.send(locale="es-MX").dedupe_key == "welcome:1108ddf187034fb5eb8eeb754d6430bc"
