"""Other people's apps, each a process of its own that hands its mail to Acuse by SMTP."""

import socket
from pathlib import Path

from tests.api.calls import key_for
from tests.support.ports import free_port
from tests.support.requirements import need
from tests.support.waiting import wait_for

FOLDER = Path(__file__).parent


def start_shop(site, script, **settings):
    """With `acuse smtpd`. Returns the shop's URL."""
    port, door = free_port(), free_port()
    smtpd = site.start("acuse", "smtpd", f"--port={door}")
    own = {"PORT": str(port), "SMTP_PORT": str(door), "ACUSE_KEY": key_for(site, "submit")}
    program = need("ruby") if script.endswith(".rb") else "python"
    shop = site.start(program, FOLDER / script, PYTHONPATH=str(site.folder), **own | settings)

    def listens():
        assert shop.is_running, shop.output
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(listens, 120, "the shop to start")
    smtpd.wait_for_output("smtpd_started")
    return f"http://127.0.0.1:{port}"
