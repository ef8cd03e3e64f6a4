import contextlib
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from app.feedback.models import BounceSource
from app.feedback.returned import mailbox
from app.monitoring.alerts import current_alerts
from app.outbox.models import Event, Suppression
from app.runtime.installation import runtime
from tests.bench import postfix
from tests.feedback.returned import notification, sent
from tests.support.dovecot import PASSWORD
from tests.support.requirements import missing
from tests.support.waiting import wait_for

sqlite = pytest.mark.backend("sqlite")
OTHER = b"From: friend@example.org\nSubject: Lunch?\n\nAt one.\n"
BROKEN = b"From: MAILER-DAEMON@example.org\nX-Long: " + b"x" * 300_000 + b"\n\n\xff\xfe"
# It delivers our own domain's mail to Dovecot's folder, and relays all other to the test's server.
DELIVERING = """\
recipient_delimiter = +
virtual_mailbox_domains = acuse.example.com
virtual_mailbox_base = {home}
virtual_mailbox_maps = static:box/
virtual_uid_maps = static:{owner.pw_uid}
virtual_gid_maps = static:{owner.pw_gid}
virtual_minimum_uid = 1
"""


def read(site):
    """One worker's next look, however soon after the last."""
    site.travel(seconds=11)
    mailbox.read_new_mail(site.engine, runtime(site.app))


def bounced(site):
    return sorted(row.job_id for row in site.rows(select(Event).filter_by(type="bounced")))


def alerts(site):
    with site.transaction() as conn:
        return [alert.name for alert in current_alerts(conn, runtime().settings)]


def test_no_bounce_is_lost_or_counted_twice_and_the_mailbox_is_left_as_it_was(site, dovecot):
    site.configure(BOUNCE_MAILBOX_URL=dovecot.url)
    jobs = [sent(site, f"user{number}@example.com") for number in range(4)]
    read(site)
    huge = notification(jobs[1]) + b"QUJD\n" * 2_000_000
    dovecot.add(notification(jobs[0]), BROKEN, *[OTHER] * 1200, huge)
    read(site)
    assert bounced(site) == [job.id for job in jobs[:2]]

    dovecot.add(notification(jobs[2]))
    site.travel(seconds=11)
    with ThreadPoolExecutor() as pool:
        for worker in [pool.submit(read, site) for _ in range(2)]:
            worker.result()
    assert bounced(site) == [job.id for job in jobs[:3]]
    with dovecot.session() as imap:
        imap.select(readonly=True)
        assert len(imap.search(None, "UNSEEN RECENT")[1][0].split()) == 1204
        imap.select()
        imap.store("2:1000", "+FLAGS.SILENT", r"\Deleted")
        imap.expunge()

    (before,) = site.rows(select(BounceSource))
    dovecot.renumber()
    dovecot.add(notification(jobs[3]))
    read(site)
    (after,) = site.rows(select(BounceSource))
    assert (after.uid_validity != before.uid_validity, after.last_uid) == (True, 206)
    assert bounced(site) == [job.id for job in jobs]


@sqlite
def test_a_folder_of_any_name_is_read_however_high_its_uids(site, dovecot):
    job, folder = sent(site), '"Env&AO0-os &- m&AOE-s"'
    site.configure(BOUNCE_MAILBOX_URL=dovecot.url.replace("INBOX", "Envíos%20&%20más"))
    with dovecot.session() as imap:
        imap.create(folder)
        (uids,) = dovecot.home.glob("box/.Env*/dovecot-uidlist")
        uids.write_text(uids.read_text().replace(" N1 ", " N4000000000 "))
        read(site)
        imap.append(folder, None, None, notification(job))
    read(site)

    assert bounced(site) == [job.id]
    assert site.rows(select(BounceSource.last_uid)) == [(4_000_000_000,)]


def test_a_mailbox_that_cannot_be_read_raises_an_alert_until_it_can(site, dovecot):
    site.configure(BOUNCE_MAILBOX_URL=dovecot.url.replace("battery", "battery2"))
    read(site)
    assert "bounce_mailbox" not in alerts(site)
    site.travel(seconds=30)
    assert "bounce_mailbox" in alerts(site)

    site.configure(BOUNCE_MAILBOX_URL=dovecot.url)
    read(site)
    site.travel(seconds=30)
    assert "bounce_mailbox" not in alerts(site)


@sqlite
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("/INBOX", "", "ok    Bounces    The mailbox can be read."),
        ("/INBOX", "/Nowhere", "doesn't exist"),
        ("@127.0.0.1", "@localhost", "CERTIFICATE_VERIFY_FAILED"),
        ("box:", "other:", "AUTHENTICATIONFAILED"),
    ],
)
def test_the_doctor_tries_the_mailbox(site, dovecot, old, new, said):
    result = site.configure(BOUNCE_MAILBOX_URL=dovecot.url.replace(old, new)).cli("doctor")

    assert said in result.output
    assert result.exit_code == (not said.startswith("ok"))
    assert PASSWORD not in result.output


def test_a_plain_connection_needs_tls_unless_its_host_is_named_as_loopback(dovecot):
    url = dovecot.url.replace("imaps", "imap").replace(str(dovecot.port), str(dovecot.plain_port))
    with mailbox.opened(url) as (_, count):
        assert count == 0
    # The same server, under a name that its certificate lacks.
    unknown = url.replace("127.0.0.1", "127.1")
    with pytest.raises(mailbox.MailboxError, match="CERTIFICATE_VERIFY"), mailbox.opened(unknown):
        pass


@sqlite
def test_the_doctor_tries_the_return_path(site, smtp):
    site.configure(MAIL_RETURN_PATH="bounces@acuse.example.com")
    assert site.cli("doctor").exit_code == 0

    smtp.on("mail", "553 5.7.1 Sender address rejected: not owned by user")

    assert "unset MAIL_RETURN_PATH" in site.cli("doctor").output


@sqlite
def test_a_silent_mailbox_is_given_up_and_delays_no_mail(site):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"imaps://box:secret@127.0.0.1:{silent.getsockname()[1]}/INBOX"
        site.start_worker(BOUNCE_MAILBOX_URL=url)
        silent.settimeout(30)
        with silent.accept()[0]:
            # No longer than the worker waits for the mailbox.
            site.wait_for_job(site.send(), 30, status="sent")
        with pytest.raises(mailbox.MailboxError, match="timed out"), mailbox.opened(url, 0.1):
            pass


@pytest.mark.parametrize("greets", [True, False])
def test_a_mailbox_that_drips_its_greeting_or_an_answer_is_given_up(greets):
    def drip(listener):
        with listener.accept()[0] as line, contextlib.suppress(OSError):
            if greets:
                line.sendall(b"* OK ready\r\n")
                # Empty when this thread was so late that the client has given up already.
                tag = line.recv(100).partition(b" ")[0]
                line.sendall(b"* CAPABILITY IMAP4rev1\r\n%s OK done\r\n" % tag)
            for _ in range(3000):
                line.sendall(b"*")
                time.sleep(0.01)
            return "never hung up"

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        server = pool.submit(drip, listener)
        url = f"imap://box:secret@127.0.0.1:{listener.getsockname()[1]}"
        with pytest.raises(mailbox.MailboxError), mailbox.opened(url, 0.2):
            pass
        assert server.result() is None


def test_a_real_postfix_bounces_into_a_real_dovecot(site, smtp, dovecot):
    if not postfix.is_available():
        missing("Postfix is not unpacked")
    smtp.on("rcpt", "550 5.1.1 No such user here", to="gone@example.org")
    smtp.on("dot", "552 5.2.2 Mailbox full", to="full@example.org")
    delivering = DELIVERING.format(home=dovecot.home, owner=dovecot.owner)
    virtual = "virtual unix - n n - - virtual\n"
    with postfix.postfix(smtp, relays=True, settings=delivering, services=virtual) as port:
        site.configure(MAIL_PORT=port, MAIL_RETURN_PATH="bounces@acuse.example.com")
        gone, full, _ = (site.send(to=f"{who}@example.org") for who in ("gone", "full", "fine"))
        site.deliver()
        wait_for(lambda: len([*dovecot.home.glob("box/new/*")]) == 2, 30, "Postfix's bounces")

    for _ in range(2):
        site.start_worker(BOUNCE_MAILBOX_URL=dovecot.url, SSL_CERT_FILE=dovecot.ca_file)
    for job in (gone, full):
        site.wait_for_job(job, delivery="bounced")

    assert bounced(site) == sorted([gone.id, full.id])
    assert site.rows(select(Suppression.address)) == [("gone@example.org",)]
    assert site.events(full)[-1].detail["rule"] == "mailbox_full"
