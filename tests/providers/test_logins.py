"""How a login travels: with no setting for encryption, and by OAuth."""

from urllib.parse import parse_qsl

import pytest

from app.base.http import verifying_context
from app.providers.smtp import connection, oauth
from tests.feedback.state import everything_stored
from tests.support.http_api import Answer, ApiServer
from tests.support.smtp import ScriptedSmtp

pytestmark = pytest.mark.backend("sqlite")
LOGIN = {"MAIL_USERNAME": "acuse", "MAIL_PASSWORD": "hunter2"}


@pytest.fixture
def serve(site, monkeypatch):
    """Starts a server and points the site at it. `logins` says if each came encrypted."""
    servers = []

    def serve(tls, settings, is_trusted=True, login=("acuse", "hunter2")):
        servers.append(server := ScriptedSmtp(tls=tls, login=login).start())
        server.logins = []
        server.on("auth", lambda session: server.logins.append(bool(session.line.encrypted)))
        if tls and is_trusted:
            monkeypatch.setenv("SSL_CERT_FILE", server.ca_file)
        verifying_context.cache_clear()
        site.configure(MAIL_PORT=server.port, **settings)
        return server

    yield serve
    verifying_context.cache_clear()
    oauth._tokens.clear()
    for server in servers:
        server.stop()


def status_of_one(site, to="ana@example.com"):
    job = site.send(to=to)
    site.deliver()
    return site.job(job).status


def doctor(site):
    result = site.cli("doctor")
    return result.exit_code, " ".join(result.output.split())


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
def test_tls_is_used_where_it_is_offered_and_on_its_own_port(site, serve, monkeypatch, tls):
    server = serve(tls, LOGIN)
    if tls == "implicit":
        monkeypatch.setattr(connection, "_TLS_PORT", server.port)

    assert (status_of_one(site), server.logins) == ("sent", [True])
    assert "over verified TLS, logged in" in doctor(site)[1]


def test_a_login_is_not_given_to_an_untrusted_certificate(site, serve):
    server = serve("starttls", LOGIN, is_trusted=False)

    code, said = doctor(site)

    assert (status_of_one(site), server.logins) == ("pending", [])
    assert (code, "SSL_CERT_FILE" in said) == (1, True)


def test_a_relay_with_its_own_certificate_and_no_login_gets_mail_encrypted(site, serve):
    serve("starttls", {}, is_trusted=False, login=None)

    assert status_of_one(site) == "sent"
    assert "over unverified TLS, with no login" in doctor(site)[1]


@pytest.mark.parametrize(
    ("is_loopback", "use_tls", "is_sent"),
    [(True, "", True), (False, "", False), (False, "no", True)],
)
def test_a_login_goes_in_the_clear_only_to_loopback_or_when_the_operator_says_so(
    site, serve, monkeypatch, is_loopback, use_tls, is_sent
):
    server = serve(None, LOGIN | {"MAIL_USE_TLS": use_tls})
    if not is_loopback:
        monkeypatch.setattr(connection, "_is_loopback", lambda host: False)

    assert (status_of_one(site) == "sent", server.logins) == (is_sent, [False] * is_sent)
    code, said = doctor(site)
    assert (code == 0, "The password travels unencrypted" in said) == (is_sent, is_sent)
    assert "MAIL_USE_TLS=false" in said


class TokenServer(ApiServer):
    life = 3600

    @property
    def grants(self):
        return [dict(parse_qsl(call.body.decode())) for call in self.posts]

    def answer(self, call):
        number = len(self.calls)
        tokens = {"access_token": f"access-{number}", "refresh_token": f"refresh-{number}"}
        return Answer(200, tokens | {"expires_in": self.life})


@pytest.fixture
def tokens():
    with TokenServer() as server:
        server.settings = {
            "MAIL_USERNAME": "acuse",
            "MAIL_OAUTH_TOKEN_URL": f"{server.url}/token",
            "MAIL_OAUTH_CLIENT_ID": "app",
            "MAIL_OAUTH_CLIENT_SECRET": "s3cret&=",
            "MAIL_OAUTH_SCOPE": "https://mail.example.com/.default",
        }
        yield server


def test_one_token_by_client_credentials_serves_every_connection(site, serve, tokens):
    server = serve("starttls", tokens.settings, login=("acuse", "access-1"))

    status_of_one(site)
    server.drop_connections()

    assert (status_of_one(site, "leo@example.com"), server.logins) == ("sent", [True, True])
    assert tokens.grants == [
        {
            "grant_type": "client_credentials",
            "client_id": "app",
            "client_secret": "s3cret&=",
            "scope": "https://mail.example.com/.default",
        }
    ]


def test_an_expired_token_is_renewed_with_the_latest_refresh_token(site, serve, tokens):
    settings, tokens.life = tokens.settings | {"MAIL_OAUTH_REFRESH_TOKEN": "refresh-0"}, 0
    server = serve("starttls", settings, login=("acuse", "access-1"))

    status_of_one(site)
    server.drop_connections()
    server.login = ("acuse", "access-2")

    assert status_of_one(site, "leo@example.com") == "sent"
    assert [(grant["grant_type"], grant["refresh_token"]) for grant in tokens.grants] == [
        ("refresh_token", "refresh-0"),
        ("refresh_token", "refresh-1"),
    ]


def test_a_refused_token_is_replaced_and_never_stored(site, serve, tokens):
    server = serve("starttls", tokens.settings, login=("acuse", "access-2"))
    server.clear()
    server.on("auth", "535 5.7.3 Bad token access-1", times=1)

    assert status_of_one(site) == "pending"
    assert "access-1" not in everything_stored(site)
    site.travel(minutes=1)
    site.deliver()

    assert len(server.received) == 1


def test_the_doctor_tells_why_there_is_no_token_and_quotes_no_secret(site, serve, tokens):
    serve("starttls", tokens.settings)
    tokens.script += [Answer(401, {"error": "invalid_client", "error_description": "No s3cret&="})]

    code, said = doctor(site)

    assert (code, "invalid_client No [hidden]" in said, "MAIL_OAUTH_*" in said) == (1, True, True)
