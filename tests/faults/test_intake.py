"""No request for a mail harms another."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import select, text

from app import send_email
from app.outbox.models import Recipient
from app.runtime.database import database
from tests.api.calls import BATCH, EMAILS, client_with, key_for, welcome
from tests.support.site import migrate
from tests.support.smtpd import SENDER, letter, logged_in, serving_smtp

pytestmark = pytest.mark.backend("postgresql")
# Random, because PostgreSQL compresses what it indexes.
LONG = secrets.token_urlsafe(2400)


def test_two_transactions_mail_the_same_new_addresses_in_opposite_order(site):
    addresses, halfway = ["ana@example.com", "leo@example.com"], threading.Barrier(2, timeout=60)

    def mail(name, first, second):
        with site.transaction():
            send_email("welcome", first, variables={"name": name})
            halfway.wait()
            send_email("welcome", second, variables={"name": name})

    assert site.app
    with ThreadPoolExecutor(2) as pool:
        _ = [*pool.map(mail, "AB", addresses, reversed(addresses))]

    assert len(site.jobs()) == 4
    assert sorted(row.address for row in site.rows(select(Recipient))) == addresses


def test_an_address_is_not_kept_when_its_savepoint_is_undone(site):
    with site.transaction():
        send_email("welcome", "ana@example.com")
        savepoint = database.session.begin_nested()
        send_email("welcome", "leo@example.com")
        savepoint.rollback()

    assert site.rows(select(Recipient.address)) == [("ana@example.com",)]


def index_every_header(site):
    """Stands for a limit of the database that intake does not know."""
    with site.transaction() as conn:
        conn.execute(text("CREATE INDEX ix_unforeseen ON messages ((headers::text))"))


BAD_HEADERS = {
    "The header Message-ID has": {"Message-ID": f"<{LONG}@example.com>"},
    "cannot be stored: index row": {f"X-{n}": secrets.token_urlsafe(700) for n in range(6)},
}


@pytest.fixture
def database_url(empty_database_url):
    """Of its own, since these tests add an index."""
    migrate(empty_database_url)
    return empty_database_url


@pytest.mark.parametrize("cause", BAD_HEADERS)
def test_bad_data_fails_alone_and_for_good_in_a_batch(site, cause):
    index_every_header(site)
    api = client_with(site, key_for(site, "send"))
    bad = welcome(subject="Hi", text="Hi", headers=BAD_HEADERS[cause])

    batch = {"emails": [welcome("a@example.com"), bad, welcome("b@example.com")]}
    before, refused, after = api.post(BATCH, json=batch).json["results"]
    alone = api.post(EMAILS, json=bad)

    assert {job.id for job in site.jobs()} == {before["id"], after["id"]}
    assert (alone.status_code, alone.json) == (422, refused)
    assert cause in refused["error"]["message"]


@pytest.mark.parametrize("cause", BAD_HEADERS)
def test_bad_data_fails_alone_and_for_good_in_a_shared_commit(site, cause):
    index_every_header(site)
    key, together = key_for(site, "submit"), threading.Barrier(8, timeout=60)
    bad = "".join(f"{name}: {value}\r\n" for name, value in BAD_HEADERS[cause].items()).encode()

    def stream(port, session):
        with closing(logged_in(port, key)) as client:
            for number in range(5):
                client.mail(SENDER)
                client.rcpt("ana@example.com")
                together.wait()
                head = b"X-Acuse-Kind: welcome\r\n" + (b"" if session else bad)
                yield client.data(head + letter(10 * session + number))

    with serving_smtp(site) as port, ThreadPoolExecutor(8) as pool:
        refusals, *others = pool.map(lambda session: [*stream(port, session)], range(8))

    assert {(code, cause in reply.decode()) for code, reply in refusals} == {(554, True)}
    assert {code for replies in others for code, _ in replies} == {250}
    assert len(site.jobs()) == 35


@pytest.mark.parametrize("value", [LONG, "a\0b", "a\udcffb", "😀" * 255], ids=len)
def test_no_header_can_make_the_database_refuse_a_mail(site, value):
    api = client_with(site, key_for(site, "send"))
    ours = ["Kind", "User", "Trigger", "Dedupe-Key", "Request-Id", "Locale", "Replace", "Send-At"]
    names = ["Subject", "Message-ID", "X-Request-ID", "Content-Language", "X-Own"]
    lines = [f"{name}: {value}" for name in [*names, *(f"X-Acuse-{name}" for name in ours)]]
    lines += [f"Cc: {value} <leo@example.com>", f'Content-Type: a/b; name="{value}"']

    for line in lines:
        data = f"{line}\r\nTo: ana@example.com\r\n\r\n{line}".encode(errors="surrogateescape")
        reply = api.post(EMAILS, data=data, mimetype="message/rfc822")
        assert reply.status_code in (202, 422), line[:30]
        assert "cannot be stored" not in reply.text
