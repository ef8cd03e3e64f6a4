"""A real Dovecot on loopback, with a folder of its own and one mailbox."""

import contextlib
import imaplib
import os
import pwd
import shutil
import tempfile
import time
from pathlib import Path

import pytest
import trustme

from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.requirements import missing, need
from tests.support.waiting import wait_for

PASSWORD = "p@ss/horse battery"
OWNER = "mail"
_CONFIG = """\
base_dir = {folder}/run
state_dir = {folder}/state
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
mail_location = maildir:{folder}/home/box
first_valid_uid = 1
auth_failure_delay = 0
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = static
  args = uid={owner} gid={owner} home={folder}/home
}}
service imap-login {{
  inet_listener imap {{
    port = {plain_port}
  }}
  inet_listener imaps {{
    port = {port}
  }}
}}
"""


class Dovecot:
    def __init__(self, folder):
        self.port, self.plain_port = free_port(), free_port()
        self.url = f"imaps://box:p%40ss%2Fhorse%20battery@127.0.0.1:{self.port}/INBOX"
        self.home, self.ca_file = folder / "home", str(folder / "ca.pem")
        self.owner = pwd.getpwnam(OWNER)
        self._maildir, self._count = self.home / "box", 0
        for own in (self.home, self._maildir, *(self._maildir / d for d in ("cur", "new", "tmp"))):
            own.mkdir()
            shutil.chown(own, OWNER, OWNER)
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        pem = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        pem.write_to_path(folder / "server.pem")
        (folder / "users").write_text(f"box:{{PLAIN}}{PASSWORD}\n")
        ports = {"port": self.port, "plain_port": self.plain_port}
        (folder / "dovecot.conf").write_text(_CONFIG.format(folder=folder, owner=OWNER, **ports))
        self.process = Process([need("dovecot"), "-F", "-c", folder / "dovecot.conf"], {}, folder)

    def greets(self):
        assert self.process.is_running, self.process.output
        with contextlib.suppress(OSError), imaplib.IMAP4("127.0.0.1", self.plain_port, 5):
            return True
        return False

    def add(self, *mails):
        for mail in mails:
            self._count += 1
            path = self._maildir / f"tmp/{int(time.time())}.M{self._count:06}.test"
            path.write_bytes(mail)
            path.rename(self._maildir / "new" / path.name)

    @contextlib.contextmanager
    def session(self):
        with imaplib.IMAP4("127.0.0.1", self.plain_port, 30) as imap:
            imap.login("box", PASSWORD)
            yield imap

    def renumber(self):
        """As a restore does: the mails get other UIDs, under a new UIDVALIDITY."""
        for path in self._maildir.glob("dovecot*"):
            if "uidvalidity" not in path.name:
                path.unlink()


@pytest.fixture
def dovecot(monkeypatch):
    if os.geteuid():
        missing("Dovecot is started only as root")
    with tempfile.TemporaryDirectory(prefix="acuse-dovecot-") as name:
        Path(name).chmod(0o755)
        server = Dovecot(Path(name))
        try:
            wait_for(server.greets, 30, "Dovecot's greeting")
            monkeypatch.setenv("SSL_CERT_FILE", server.ca_file)
            yield server
        finally:
            server.process.kill()
