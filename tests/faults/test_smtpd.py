"""`acuse smtpd` is killed, stopped, or loses its database."""

import itertools
import signal
import smtplib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from sqlalchemy import select

from app.dispatch import heartbeats
from app.dispatch.models import Heartbeat
from tests.api.calls import key_for
from tests.support.ports import free_port
from tests.support.smtpd import SENDER, letter, logged_in
from tests.support.waiting import wait_for

ANA = "ana@example.com"


def start(site, port):
    return site.start("acuse", "smtpd", f"--port={port}").wait_for_output("smtpd_started")


def test_all_that_got_a_250_arrives_after_a_kill_and_a_retry_doubles_nothing(site, smtp):
    key, port, numbers = key_for(site, "submit"), free_port(), itertools.count()
    smtpd, accepted, unanswered = start(site, port), [], []

    def stream():
        with suppress(OSError), closing(logged_in(port, key)) as client:
            for number in numbers:
                unanswered.append(number)
                client.sendmail(SENDER, [ANA], letter(number))
                accepted.append(number)
                unanswered.remove(number)

    with ThreadPoolExecutor(6) as pool:
        streams = [pool.submit(stream) for _ in range(6)]
        wait_for(lambda: len(accepted) >= 60)
        smtpd.kill()
    assert [stream.result() for stream in streams] == [None] * 6
    site.deliver()
    assert {f"Mail {n}" for n in accepted} <= {mail.message["Subject"] for mail in smtp.received}

    start(site, port)
    with logged_in(port, key) as client:
        for number in unanswered:
            client.sendmail(SENDER, [ANA], letter(number))
    site.deliver()
    subjects = sorted(mail.message["Subject"] for mail in smtp.received)
    assert subjects == sorted(f"Mail {number}" for number in accepted + unanswered)


@pytest.mark.backend("sqlite")
def test_sigterm_lets_an_open_mail_finish_and_sends_the_idle_away(site):
    key, port = key_for(site, "submit"), free_port()
    smtpd = start(site, port)
    with closing(logged_in(port, key)) as busy, closing(logged_in(port, key)) as idle:
        busy.mail(SENDER)
        busy.rcpt(ANA)
        assert busy.docmd("DATA")[0] == 354
        busy.send(letter(1))

        smtpd.signal(signal.SIGTERM)
        assert idle.getreply()[0] == 421
        busy.send(b".\r\n")

        assert busy.getreply()[0] == 250
        assert (smtpd.wait(), len(site.jobs())) == (0, 1)


@pytest.mark.backend("postgresql")
def test_while_the_database_is_away_every_answer_is_4xx(site, postgres):
    key, port = key_for(site, "submit"), free_port()
    start(site, port)
    with logged_in(port, key) as client:
        postgres.stop()
        with pytest.raises(smtplib.SMTPDataError, match="451"):
            client.sendmail(SENDER, [ANA], letter(1))
        other = smtplib.SMTP("127.0.0.1", port)
        with closing(other), pytest.raises(smtplib.SMTPAuthenticationError, match="454"):
            other.login("app", key)

        postgres.start()
        client.sendmail(SENDER, [ANA], letter(1))

    assert len(site.jobs()) == 1


def test_a_door_that_has_died_raises_an_alert_until_it_runs_again_or_is_retired(site):
    def alerts():
        return {one["name"] for one in site.app.test_client().get("/healthz/queue").json["alerts"]}

    assert alerts() == {"no_worker"}
    smtpd = start(site, free_port())
    wait_for(lambda: site.rows(select(Heartbeat)))
    site.travel(minutes=1)
    # It beats again, and is no worker.
    wait_for(lambda: alerts() == {"no_worker"})

    smtpd.kill()
    site.travel(days=3)
    with site.transaction() as conn:
        heartbeats.forget_dead_workers(conn)
    assert alerts() == {"no_worker", "no_smtpd"}
    doctor = site.start("acuse", "doctor")
    assert (doctor.wait(), "acuse smtpd --retire" in doctor.output) == (1, True)

    assert site.start("acuse", "smtpd", "--retire").wait() == 0
    assert alerts() == {"no_worker"}
    assert site.start("acuse", "doctor").wait() == 0
