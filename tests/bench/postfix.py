"""A Postfix of the benchmark's own, on loopback, which relays only to the sink.

It is Debian's package, unpacked and not installed, so that no service is set up:

    apt-get download postfix && dpkg --extract postfix_*.deb .cache/postfix
"""

import contextlib
import os
import shutil
import smtplib
import tempfile
from pathlib import Path

from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.requirements import CACHE
from tests.support.waiting import wait_for

_LIBRARIES = CACHE / "postfix/usr/lib/postfix"
_MASTER = _LIBRARIES / "sbin/master"
_QUEUES = ("incoming", "active", "deferred", "defer", "bounce", "trace", "private", "public")
_MAIN = """\
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
daemon_directory = {libraries}/sbin
shlib_directory = {libraries}
meta_directory = {folder}
import_environment = MAIL_CONFIG LD_LIBRARY_PATH
mail_owner = mail
setgid_group = daemon
maillog_file = {folder}/data/log
maillog_file_prefixes = {folder}
myhostname = postfix.example.com
mydestination =
alias_maps =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.1
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
relayhost = [127.0.0.1]:{sink}
in_flow_delay = 0
"""
_SERVICES = """\
127.0.0.1:{port} inet n - n - - smtpd
cleanup unix n - n - 0 cleanup
rewrite unix - - n - - trivial-rewrite
proxymap unix - - n - - proxymap
postlog unix-dgram n - n - 1 postlogd
"""
_RELAYING = """\
qmgr unix n - n 300 1 qmgr
smtp unix - - n - - smtp
scache unix - - n - 1 scache
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
retry unix - - n - - error
"""


def is_available():
    """Its master process runs only as root."""
    return _MASTER.exists() and os.geteuid() == 0


@contextlib.contextmanager
def postfix(sink, *, relays, settings="", services=""):
    """Its port. `settings` and `services` are more lines for main.cf and master.cf."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="acuse-postfix-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "queue/pid").mkdir(parents=True)
        for own in (folder / "data", *(folder / "queue" / queue for queue in _QUEUES)):
            own.mkdir()
            shutil.chown(own, "mail")
        main = _MAIN.format(folder=folder, libraries=_LIBRARIES, sink=sink.port)
        (folder / "main.cf").write_text(main + settings)
        (folder / "master.cf").write_text(
            _SERVICES.format(port=port) + _RELAYING * relays + services
        )
        for config in folder.glob("*.cf"):
            # Postfix waits for a file that has only just been written.
            os.utime(config, (0, 0))
        environment = {"LD_LIBRARY_PATH": str(_LIBRARIES), "MAIL_CONFIG": name}
        master = Process([str(_MASTER), "-d"], environment, folder)
        try:
            wait_for(lambda: _greets(master, port), 30, "Postfix's greeting")
            yield port
        finally:
            master.kill()


def _greets(master, port):
    assert master.is_running, master.output
    with contextlib.suppress(OSError), smtplib.SMTP("127.0.0.1", port, "localhost", timeout=5):
        return True
    return False
