"""SMTP servers that are silent, slow, rude or not who they claim to be."""

import time
from pathlib import Path

import pytest

from tests.faults.reckoning import SENT_ONCE, Fate, reckon
from tests.faults.scenes import PATIENCE, endings, hold_at
from tests.support.smtp import (
    ACCEPT_THEN_DROP,
    DROP,
    REPLY_THEN_DROP,
    SILENT,
    Delay,
    ScriptedSmtp,
)
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")

IN_REVIEW = Fate("unknown_outcome", copies=1, maybe_sent=True)


def test_a_dropped_line_is_a_retry_before_the_dot_and_an_unknown_outcome_after_it(site, smtp):
    site.start_worker(RETRY_INTERVALS="0.1,0.1,0.1", WORKER_CONCURRENCY="1")
    cases = [
        ("welcome", "connect", DROP, 1, SENT_ONCE),
        ("welcome", "rcpt", DROP, 1, SENT_ONCE),
        ("welcome", "data", DROP, 1, SENT_ONCE),
        ("welcome", "dot", REPLY_THEN_DROP, 1, SENT_ONCE),
        ("welcome", "dot", ACCEPT_THEN_DROP, 1, IN_REVIEW),
        ("welcome", "dot", DROP, 1, Fate("unknown_outcome", copies=0, maybe_sent=True)),
        ("reset", "dot", DROP, 1, Fate("sent", copies=1, maybe_sent=True)),
        ("reset", "dot", ACCEPT_THEN_DROP, 1, Fate("sent", copies=2, maybe_sent=True)),
        # Once more, and never again.
        ("reset", "dot", ACCEPT_THEN_DROP, 2, Fate("unknown_outcome", copies=2, maybe_sent=True)),
    ]

    for number, (kind, step, fault, times, fate) in enumerate(cases):
        smtp.on(step, fault, times=times)
        job = site.send(kind, f"case{number}@example.com")
        assert reckon(site, smtp).fate(job) == fate, (kind, step, fault)


def test_a_kept_line_survives_a_refusal_and_is_reopened_at_no_cost_when_closed(site, smtp):
    site.start_worker(WORKER_CONCURRENCY="1")
    smtp.on("rcpt", "550 5.1.1 No such user", to="gone@example.com")

    def attempt(address):
        job = site.send(to=address)
        wait_for(lambda: len(site.events(job)) >= 3, PATIENCE, "the first attempt to end")
        return site.job(job).status, smtp.connections

    assert attempt("gone@example.com") == ("failed", 1)
    assert attempt("next@example.com") == ("sent", 1)
    smtp.drop_connections()
    assert attempt("after.a.drop@example.com") == ("sent", 2)
    smtp.drop_connections(with_421=True)
    assert attempt("after.a.421@example.com") == ("sent", 3)
    smtp.on("mail", DROP, times=1)
    assert attempt("dropped.as.it.began@example.com") == ("sent", 4)


def trickle(session):
    """A reply that never ends, though the line is never quiet for long."""
    while True:
        session.line.write("250-Still thinking")
        time.sleep(0.2)


def test_a_silent_or_trickling_server_times_out_and_a_slow_one_does_not(site, smtp):
    site.start_worker(MAIL_TIMEOUT="6", RETRY_INTERVALS="0.1,0.1,0.1", WORKER_CONCURRENCY="5")
    no_greeting, _ = hold_at(site, smtp, "connect")
    # First and alone: it opens the breaker, which would stop another mail before its dot.
    site.wait_for_job(no_greeting, status="sent")
    smtp.on("rcpt", SILENT, times=1, to="silent@example.com")
    smtp.on("rcpt", trickle, times=1, to="trickle@example.com")
    smtp.on("dot", SILENT, to="no.reply@example.com")
    for step in ("rcpt", "data", "dot"):  # Together, longer than the timeout.
        smtp.on(step, Delay(2.1), to="slow@example.com")

    silent, trickled, no_reply, slow = (
        site.send(to=f"{name}@example.com") for name in ("silent", "trickle", "no.reply", "slow")
    )

    found = reckon(site, smtp)
    assert (found.fate(no_greeting), endings(site, no_greeting)) == (SENT_ONCE, ["provider"])
    assert (found.fate(silent), endings(site, silent)) == (SENT_ONCE, ["temporary"])
    assert (found.fate(trickled), endings(site, trickled)) == (SENT_ONCE, ["temporary"])
    assert (found.fate(slow), endings(site, slow)) == (SENT_ONCE, [])
    assert found.fate(no_reply) == IN_REVIEW


@pytest.mark.parametrize("flaw", ["unknown authority", "wrong host"])
def test_a_server_with_a_bad_certificate_gets_neither_password_nor_mail(site, tmp_path, flaw):
    server = {"login": ("acuse", "a password"), "wrong_host": flaw == "wrong host"}
    with (
        ScriptedSmtp(tls="starttls", **server) as starttls,
        ScriptedSmtp(tls="implicit", **server) as implicit,
    ):
        logins = []
        trusted = tmp_path / "trusted.pem"
        trusted.touch()
        for prefix, smtp, mode in (("MAIL", starttls, "TLS"), ("MAIL_FALLBACK", implicit, "SSL")):
            smtp.on("auth", logins.append)
            settings = {"SERVER": smtp.host, "PORT": smtp.port, f"USE_{mode}": "true"}
            settings |= {"USERNAME": "acuse", "PASSWORD": "a password"}
            site.configure(**{f"{prefix}_{name}": value for name, value in settings.items()})
            if flaw == "wrong host":
                trusted.write_text(trusted.read_text() + Path(smtp.ca_file).read_text())
        job = site.send()

        site.start_worker(SSL_CERT_FILE=str(trusted))

        wait_for(lambda: logins or len(endings(site, job)) >= 2, PATIENCE, "both to be tried")
        assert (logins, starttls.received, implicit.received) == ([], [], [])
    tried = [event for event in site.events(job) if event.type == "retry_scheduled"]
    assert {event.provider for event in tried} == {"primary", "fallback"}
    complaint = "mismatch" if flaw == "wrong host" else "unable to get local issuer"
    assert all(complaint in event.reply for event in tried)
    assert site.job(job).status == "pending"
