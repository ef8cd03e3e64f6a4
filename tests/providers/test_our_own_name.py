"""A refusal that names the sender of this very mail suppresses nobody."""

import pytest
from sqlalchemy import select

from app import send_email
from app.base.vocabulary import EventType
from app.feedback.recording import record
from app.outbox.models import Suppression
from app.providers.reports import Hardness, Report
from app.runtime.installation import runtime

SENDER, ANA = "billing@acuse.example.com", "ana@example.org"
by_whom_it_names = pytest.mark.parametrize(("named", "suppressed"), [(SENDER, []), (ANA, [(ANA,)])])


def deliver_one(site):
    with site.transaction():
        job = send_email(to=ANA, from_=SENDER, subject="Invoice", text="Hi")
    site.deliver()
    return job


@by_whom_it_names
def test_in_a_reply(site, smtp, named, suppressed):
    smtp.on("rcpt", f"550 5.1.1 <{named}>: User unknown")

    deliver_one(site)

    assert site.rows(select(Suppression.address)) == suppressed


@by_whom_it_names
def test_in_a_hard_bounce(site, named, suppressed):
    job, words = deliver_one(site), f"550 5.1.1 <{named}>: User unknown"
    bounce = Report(
        EventType.BOUNCED, ANA, (), None, job.id, diagnostic=words, hardness=Hardness.HARD
    )

    with site.transaction() as conn:
        record(conn, runtime().outbox.vault, runtime().settings.mail, bounce)

    assert site.rows(select(Suppression.address)) == suppressed


def test_nor_does_one_that_names_the_return_path(site, smtp):
    site.configure(MAIL_RETURN_PATH="back@bounces.example.net")
    with site.transaction():
        job = send_email(to=ANA, subject="Invoice", text="Hi")
    smtp.on("rcpt", f"550 5.1.1 <back+{job.id}@bounces.example.net>: User unknown")

    site.deliver()

    assert (site.job(job).attempts, site.rows(select(Suppression.address))) == (1, [])
