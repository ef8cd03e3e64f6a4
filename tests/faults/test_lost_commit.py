"""The database commits, and its reply never comes."""

import json
import select
import socket
import socketserver
import threading
from urllib.parse import urlsplit

import pytest
from sqlalchemy.exc import OperationalError

from app import send_email
from app.runtime.database import database

pytestmark = pytest.mark.backend("postgresql")


@pytest.fixture
def lose_next_reply(site, database_url):
    """Puts a relay before the database. Once set, it hangs up in place of a COMMIT's reply."""
    place, is_set = urlsplit(database_url), threading.Event()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((place.hostname, place.port)) as server:
                while True:
                    (source, *_), _, _ = select.select([self.request, server], [], [])
                    data = source.recv(65536)
                    if source is server and b"COMMIT" in data and is_set.is_set():
                        return is_set.clear()
                    if not data:
                        return None
                    (self.request if source is server else server).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
        port = relay.server_address[1]
        site.configure(DATABASE_URL=database_url.replace(f":{place.port}/", f":{port}/"))
        yield is_set.set
        relay.shutdown()


@pytest.mark.parametrize("afterwards", ["close", "rollback"])
def test_the_log_does_not_deny_a_mail_whose_commit_lost_only_its_reply(
    site, smtp, lose_next_reply, capsys, afterwards
):
    with site.app.app_context():
        job = send_email("welcome", "ana@example.com")
        lose_next_reply()
        with pytest.raises(OperationalError):
            database.session.commit()
        getattr(database.session, afterwards)()

    lines = [json.loads(line) for line in capsys.readouterr().err.splitlines() if job.id in line]
    assert [line["event"] for line in lines] == ["requested", "commit_unconfirmed"]
    site.deliver()
    assert [mail.job_id for mail in smtp.received] == [job.id]
