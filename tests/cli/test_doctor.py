import base64
import subprocess

import pytest
import trustme

from app.base.http import verifying_context
from tests.support.ports import free_port
from tests.support.requirements import need
from tests.support.smtp import ACCEPT_THEN_DROP, ScriptedSmtp
from tests.support.waiting import wait_for

PASSWORD = "correct-horse-battery"
LOGIN = {"USERNAME": "ana", "PASSWORD": PASSWORD}
STARTTLS = {"tls": "starttls", "login": ("ana", PASSWORD)}

on_sqlite = pytest.mark.backend("sqlite")


@pytest.fixture
def trust(monkeypatch):
    def trust(server):
        monkeypatch.setenv("SSL_CERT_FILE", server.ca_file or "")
        verifying_context.cache_clear()

    yield trust
    verifying_context.cache_clear()


def failure(result):
    """The one failure, with its remedy."""
    assert result.exit_code == 1, result.output
    assert PASSWORD not in result.output
    lines = result.output.splitlines()
    (at,) = [number for number, text in enumerate(lines) if text.startswith("FAIL")]
    return "\n".join(lines[at : at + 2])


def test_a_sound_installation_passes_and_a_missing_worker_is_only_a_note(site, smtp):
    result = site.cli("doctor")

    assert result.exit_code == 0, result.output
    passed = [text.split()[1] for text in result.output.splitlines() if text.startswith("ok")]
    assert passed == ["Settings", "Database", "Redis", "Templates", "Mail"]
    assert "note  Alert      No worker is running." in result.output
    assert smtp.received == []


@on_sqlite
def test_live_workers_are_counted(site):
    site.start_worker(WORKER_CONCURRENCY="3")

    wait_for(lambda: "Alive: 1. Sending threads: 3." in site.cli("doctor").output)


@on_sqlite
def test_a_malformed_setting_is_a_failure_with_its_name(site):
    doctor = site.start("acuse", "doctor", MAIL_PORT=PASSWORD)

    assert doctor.wait() == 1
    assert doctor.output.startswith("FAIL  Settings   MAIL_PORT: ")
    assert PASSWORD not in doctor.output


@on_sqlite
def test_a_database_without_its_tables_asks_for_the_upgrade(site, tmp_path):
    site.configure(DATABASE_URL=f"sqlite:///{tmp_path}/new.db")

    assert "acuse db upgrade" in failure(site.cli("doctor"))


@on_sqlite
@pytest.mark.parametrize(
    ("name", "url"),
    [
        ("DATABASE_URL", "postgres://ana:{}@127.0.0.1:{}/x"),
        ("REDIS_URL", "redis://:{}@127.0.0.1:{}"),
    ],
)
def test_a_service_that_does_not_answer_is_named_by_its_setting(site, name, url):
    site.configure(**{name: url.format(PASSWORD, free_port())})

    assert name in failure(site.cli("doctor"))


@on_sqlite
def test_a_self_signed_redis_works_once_the_setting_it_names_is_set(site, tmp_path):
    pem, port = tmp_path / "redis.pem", free_port()
    trustme.CA().issue_cert("other.invalid").private_key_and_cert_chain_pem.write_to_path(pem)
    tls = f"--tls-port {port} --tls-cert-file {pem} --tls-key-file {pem} --tls-auth-clients no"
    command = [need("redis-server"), "--bind", "127.0.0.1", "--port", "0", *tls.split()]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as redis:
        try:
            assert any("Ready to accept" in text for text in redis.stdout)
            site.configure(REDIS_URL=f"rediss://127.0.0.1:{port}")
            assert "REDIS_TLS_VERIFY=false" in failure(site.cli("doctor"))

            assert site.configure(REDIS_TLS_VERIFY="false").cli("doctor").exit_code == 0
        finally:
            redis.kill()


@on_sqlite
@pytest.mark.parametrize("prefix", ["MAIL_", "MAIL_FALLBACK_", "MAIL_BULK_"])
@pytest.mark.parametrize(
    ("server", "settings", "named"),
    [
        ({}, {"PORT": free_port}, "Check {0}SERVER and {0}PORT"),
        ({}, {"USE_TLS": "true"}, "Check {0}USE_TLS and {0}USE_SSL"),
        ({}, {"USE_SSL": "true"}, "Check {0}USE_TLS and {0}USE_SSL"),
        ({"tls": "implicit"}, {"TIMEOUT": "0.5"}, "Check {0}USE_TLS and {0}USE_SSL"),
        (STARTTLS, LOGIN | {"USE_TLS": "false"}, "Check {0}USE_TLS and {0}USE_SSL"),
        (STARTTLS | {"wrong_host": True}, LOGIN | {"USE_TLS": "true"}, "{0}SERVER must be a name"),
        (STARTTLS, LOGIN | {"USE_TLS": "true", "USERNAME": "bo"}, "Check {0}USERNAME and {0}PASS"),
        (STARTTLS, {"USE_TLS": "true"}, "Check {0}USERNAME and {0}PASSWORD"),
    ],
)
def test_each_provider_fault_names_its_settings(site, trust, prefix, server, settings, named):
    with ScriptedSmtp(**server) as provider:
        trust(provider)
        given = {"SERVER": "127.0.0.1", "PORT": provider.port} | settings
        site.configure(**{prefix + k: v() if callable(v) else v for k, v in given.items()})

        assert named.format(prefix) in failure(site.cli("doctor"))


@on_sqlite
@pytest.mark.parametrize(
    ("step", "reply", "named"),
    [
        ("connect", "554 5.3.2 No service here", "MAIL_SERVER"),
        ("mail", "550 5.7.1 Sender address is not verified", "MAIL_DEFAULT_SENDER"),
        ("dot", "554 Message rejected: Email address is not verified.", "MAIL_DEFAULT_SENDER"),
        ("dot", "454 Throttling failure: Maximum sending rate exceeded.", "MAIL_RATE_LIMIT"),
        ("dot", ACCEPT_THEN_DROP, "MAIL_TIMEOUT"),
        ("rcpt", "550 5.1.1 No such user", "--send-to"),
    ],
)
def test_a_refusal_names_what_to_mend(site, smtp, step, reply, named):
    smtp.on(step, reply)

    assert named in failure(site.cli("doctor", "--send-to", "ana@example.com"))


@on_sqlite
def test_a_password_that_the_server_quotes_stays_hidden(site):
    spoken = base64.b64encode(f"\0ana\0{PASSWORD}".encode()).decode()
    with ScriptedSmtp(login=("ana", PASSWORD)) as provider:
        provider.on("auth", f"535 5.7.8 Bad login {PASSWORD} in AUTH PLAIN {spoken}")
        site.configure(MAIL_PORT=provider.port, MAIL_USERNAME="ana", MAIL_PASSWORD=PASSWORD)

        assert "Bad login [hidden] in AUTH PLAIN [hidden]" in failure(site.cli("doctor"))


@on_sqlite
def test_send_to_sends_one_mail_over_tls_with_the_login(site, trust):
    with ScriptedSmtp(**STARTTLS) as provider:
        trust(provider)
        site.configure(
            MAIL_PORT=provider.port, MAIL_USE_TLS=True, MAIL_USERNAME="ana", MAIL_PASSWORD=PASSWORD
        )
        result = site.cli("doctor", "--send-to", " Ana@Example.com")

    assert result.exit_code == 0, result.output
    assert "over verified TLS, logged in" in result.output
    (mail,) = provider.received
    assert (mail.sender, mail.recipients) == ("mail@acuse.example.com", ["ana@example.com"])
    assert mail.message["Subject"] == "A test mail from Acuse"


@on_sqlite
def test_send_to_meets_a_wrong_configuration_set_as_real_mail_would(site, smtp):
    site.configure(MAIL_PROVIDER="ses", MAIL_SES_CONFIGURATION_SET="mial")
    refusal = "554 Transaction failed: Configuration set '{}' does not exist."
    smtp.on("dot", lambda session: refusal.format(session.mail.message["X-SES-CONFIGURATION-SET"]))

    assert "'mial' does not exist" in failure(site.cli("doctor", "--send-to", "ana@example.com"))


@on_sqlite
def test_send_to_refuses_a_bad_address_and_one_off_the_allow_list(site, smtp):
    site.configure(MAIL_ALLOWED_RECIPIENTS="example.org")

    assert "no @" in site.cli("doctor", "--send-to", "ana").output
    assert "MAIL_ALLOWED_RECIPIENTS" in failure(site.cli("doctor", "--send-to", "a@example.com"))
    assert smtp.received == []


@on_sqlite
def test_a_broken_template_is_found_in_any_version_and_language(site, tmp_path):
    folder = tmp_path / "emails/welcome/v2/fr"
    folder.mkdir(parents=True)
    for part in ("subject.txt", "body.txt", "body.html"):
        (folder / part).write_text("Bonjour {{ prenom }}")
    site.configure(EMAIL_TEMPLATES_DIR=tmp_path / "emails")

    found = failure(site.cli("doctor"))

    assert "welcome/v2/fr: the variable 'prenom' is missing" in found
    assert "EMAIL_TEMPLATES_DIR" in found


@on_sqlite
def test_a_webhook_that_could_record_no_bounce_is_found(site):
    unset = site.configure(MAIL_PROVIDER="sendgrid").cli("doctor")
    assert (unset.exit_code, "MAIL_WEBHOOK_SECRET is not set" in unset.output) == (0, True)

    unusable = site.configure(MAIL_WEBHOOK_SECRET=PASSWORD).cli("doctor")
    assert "MAIL_WEBHOOK_SECRET is not the verification key" in failure(unusable)

    assert "/webhooks/ses is open" in site.configure(MAIL_PROVIDER="ses").cli("doctor").output
