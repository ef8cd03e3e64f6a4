from base64 import b64decode

import flask_mail
import pytest

from app.base.http import verifying_context
from app.providers.smtp import connection
from app.providers.smtp.transport import accepted
from tests.support.smtp import DROP, SILENT, ScriptedSmtp
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("sqlite")


@pytest.fixture(params=[True, False], ids=["pipelined", "in turn"])
def smtp(request):
    with ScriptedSmtp(pipelining=request.param) as server:
        yield server


@pytest.fixture
def secure(site, monkeypatch):
    """Points the site at a server with TLS and a login."""

    def start(tls, is_trusted=True, password="hunter2", **options):
        server = ScriptedSmtp(tls=tls, login=("acuse", "hunter2"), **options)
        if is_trusted:
            monkeypatch.setenv("SSL_CERT_FILE", server.ca_file)
        verifying_context.cache_clear()
        site.configure(
            MAIL_PORT=server.port,
            MAIL_USE_TLS=tls == "starttls",
            MAIL_USE_SSL=tls == "implicit",
            MAIL_USERNAME="acuse",
            MAIL_PASSWORD=password,
        )
        return server

    yield start
    verifying_context.cache_clear()


def deliver_one(site, to="ana@example.com"):
    job = site.send(to=to)
    site.deliver()
    return site.job(job)


def test_mail_goes_through_flask_mail_on_one_kept_connection(site, smtp):
    with flask_mail.Mail().record_messages() as dispatched:
        jobs = [deliver_one(site, f"user{number}@example.com") for number in range(3)]

    assert [message.msgId for message in dispatched] == [job.message_id for job in jobs]
    assert smtp.connections == 1
    assert jobs[0].provider_reply.startswith("250 2.0.0 Ok: queued as ")


@pytest.mark.parametrize("step", ["mail", "rcpt", "data", "dot"])
def test_a_refusal_does_not_spoil_the_next_mail_on_that_connection(site, smtp, step):
    smtp.on(step, "451 4.3.0 Not now", times=1)

    refused, sent = deliver_one(site), deliver_one(site, "leo@example.com")

    assert (refused.last_error, sent.status, smtp.connections) == ("451 4.3.0 Not now", "sent", 1)
    assert [mail.recipients for mail in smtp.received] == [["leo@example.com"]]


@pytest.mark.parametrize("with_421", [False, True])
def test_a_connection_closed_while_idle_costs_the_next_job_nothing(site, smtp, with_421):
    deliver_one(site)
    smtp.drop_connections(with_421)

    job = deliver_one(site, "leo@example.com")

    assert (job.status, job.attempts, job.last_error) == ("sent", 1, None)


@pytest.mark.parametrize("reply", ["451 4.4.2 idle timeout", "530 5.7.0 Session expired, log in"])
def test_a_stale_connection_costs_the_next_job_nothing(site, smtp, reply):
    deliver_one(site)
    smtp.on("mail", reply, times=1)

    job = deliver_one(site, "leo@example.com")

    assert (job.status, job.attempts, smtp.connections) == ("sent", 1, 2)


def test_a_throttle_on_a_kept_connection_is_not_asked_twice(site, smtp):
    deliver_one(site)
    smtp.on("mail", "454 Maximum sending rate exceeded", times=1)

    assert (deliver_one(site, "leo@example.com").last_ending, smtp.connections) == ("throttled", 1)


def test_a_drop_before_the_dot_is_a_plain_retry(site, smtp, monkeypatch):
    smtp.on("body", DROP)
    has_spoken = connection.Client.has_spoken
    # Over a real network the hang-up may come after our dot; here it is let arrive first.
    monkeypatch.setattr(
        connection.Client,
        "has_spoken",
        lambda client: wait_for(lambda: smtp.open_connections == 0) and has_spoken(client),
    )

    job = deliver_one(site)

    assert (job.status, job.maybe_sent) == ("pending", False)


@pytest.mark.parametrize(
    ("step", "ending"), [("connect", "provider"), ("rcpt", "temporary"), ("dot", "unknown")]
)
def test_a_silent_server_is_given_up_on(site, smtp, step, ending):
    site.configure(MAIL_TIMEOUT=3)
    smtp.on(step, SILENT)

    job = deliver_one(site)

    assert (job.last_ending, "timed out" in job.last_error) == (ending, True)


def test_a_421_is_not_hidden_by_the_closed_line_after_it(site, smtp):
    smtp.on("rcpt", "421 4.3.2 Shutting down")

    assert deliver_one(site).last_error == "421 4.3.2 Shutting down"


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
def test_mail_is_sent_over_verified_tls_with_a_login(site, secure, tls):
    with secure(tls) as server:
        jobs = [deliver_one(site), deliver_one(site, "leo@example.com")]

    assert ([job.status for job in jobs], server.connections) == (["sent", "sent"], 1)


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
@pytest.mark.parametrize("fault", [{"is_trusted": False}, {"wrong_host": True}], ids=str)
def test_nothing_is_sent_past_a_bad_certificate(site, secure, tls, fault):
    with secure(tls, **fault) as server:
        job = deliver_one(site)

    assert (job.status, job.last_ending, server.received) == ("pending", "provider", [])
    assert "certificate verify failed" in job.last_error


def test_nothing_is_sent_in_the_clear_when_the_server_offers_no_starttls(site, smtp):
    site.configure(MAIL_USE_TLS=True)

    assert (deliver_one(site).last_ending, smtp.received) == ("provider", [])


@pytest.mark.parametrize("password", ["wrong", "contraseña"])
def test_a_bad_login_is_the_providers_fault(site, secure, password):
    with secure("starttls", password=password):
        job = deliver_one(site)

    assert (job.status, job.last_ending) == ("pending", "provider")
    assert site.events(job)[-1].detail["stage"] == "auth"


def test_a_refused_login_is_kept_when_the_server_hangs_up_on_the_next_mechanism(site, secure):
    refusal = "451 Authentication failed: Maximum credits exceeded"
    with secure("starttls") as server:
        server.on("auth", refusal, times=1)
        server.on("auth", DROP)
        job = deliver_one(site)

    assert (job.last_ending, job.last_error, job.retries_used) == ("throttled", refusal, 0)


def test_a_login_goes_on_to_a_mechanism_that_works(site, secure):
    with secure("starttls") as server:
        server.on("auth", "535 5.7.8 Not by this mechanism", times=1)

        assert deliver_one(site).status == "sent"


def test_a_login_prompt_in_plain_words_is_answered(site, secure):
    def prompt(session):
        session.line.write("334 Go ahead")
        return None if b64decode(session.line.read()) == b"\0acuse\0hunter2" else "535 Wrong"

    with secure("starttls") as server:
        server.on("auth", prompt)

        assert deliver_one(site).status == "sent"


def test_a_login_that_is_prompted_for_ever_fails_as_the_providers(site, secure):
    def prompt(session):
        while True:
            session.line.write("334 Go ahead")
            session.line.read()

    with secure("starttls") as server:
        server.on("auth", prompt)
        job = deliver_one(site)

    assert (job.status, job.last_ending, "AUTH" in job.last_error) == ("pending", "provider", True)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("250 2.0.0 Ok: queued as 4Xb2Lq1Zz9", "4Xb2Lq1Zz9"),
        ("250 Ok 0100018c-7f3a-000000", "0100018c-7f3a-000000"),
        ("250 OK id=1rABCD-0004xy-2Z", "1rABCD-0004xy-2Z"),
        ("250 Great success", None),
        ("250 OK queued", None),
        ("250 OK", None),
    ],
)
def test_the_providers_id_is_read_from_its_250(reply, expected):
    assert accepted(reply).provider_message_id == expected
