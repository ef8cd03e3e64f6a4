"""A real PgBouncer in transaction mode, as hosted databases put before PostgreSQL."""

import contextlib
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from tests.support.ports import free_port
from tests.support.postgres import account_for
from tests.support.requirements import need
from tests.support.waiting import wait_for

_CONFIG = """
[databases]
* = host=127.0.0.1 port={server_port} user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = {sessions}
server_round_robin = 1
server_login_retry = 0.2
"""


@contextlib.contextmanager
def pgbouncer(database_url, sessions):
    """Yields the pooler's URL for that database. All its clients take turns on `sessions`."""
    port, server_port = free_port(), urlsplit(database_url).port
    url = database_url.replace(f":{server_port}/", f":{port}/")
    with tempfile.TemporaryDirectory(prefix="acuse-pgbouncer-") as folder:
        config = Path(folder, "pgbouncer.ini")
        config.write_text(_CONFIG.format(server_port=server_port, port=port, sessions=sessions))
        command = [need("pgbouncer"), "--quiet", config]
        with subprocess.Popen(command, **account_for(folder)) as process:
            try:
                wait_for(lambda: answers(url), what="PgBouncer to answer")
                yield url
            finally:
                process.kill()


def answers(url):
    with contextlib.suppress(psycopg.OperationalError), psycopg.connect(url) as connection:
        return connection.execute("SELECT 1")
