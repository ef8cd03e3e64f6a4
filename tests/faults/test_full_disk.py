"""The database lies on a small disk of its own, which fills up."""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest

from app.api.keys import create_key
from tests.faults.scenes import PATIENCE
from tests.faults.test_alerts import posted  # noqa: F401 (a fixture)
from tests.support.postgres import account_for
from tests.support.site import migrate
from tests.support.waiting import wait_for

FULL = "The database's disk is full, or it is read-only"


@pytest.fixture
def answer_seconds():
    """One process posts here, and a slow answer could pass its timeout."""
    return 0


@pytest.fixture
def disk():
    with tempfile.TemporaryDirectory(prefix="acuse-disk-") as folder:
        mount = ["mount", "-t", "tmpfs", "-o", "size=24m,mode=700", "none", folder]
        if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
            pytest.skip("Only root on Linux can mount a small disk")
        yield Path(folder)
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def database_url(backend, disk, request):
    with contextlib.ExitStack() as made:
        url = f"sqlite:///{disk}/acuse.db"
        if backend == "postgresql":
            server = request.getfixturevalue("postgres_server")
            account_for(disk)
            url = server.create_database()
            name = urlsplit(url).path[1:]
            admin = psycopg.connect(url.replace(name, "postgres"), autocommit=True)
            made.enter_context(admin).execute(f"CREATE TABLESPACE small LOCATION '{disk}'")
            made.callback(admin.execute, "DROP TABLESPACE small")
            made.callback(server.drop_database, url)
            admin.execute(f"ALTER DATABASE {name} SET TABLESPACE small")
        migrate(url)
        yield url


@contextlib.contextmanager
def filled(disk):
    with contextlib.suppress(OSError):
        (disk / "filler").write_bytes(bytes(25_000_000))
    try:
        yield
    finally:
        (disk / "filler").unlink()


def health(site):
    web, queue = (site.app.test_client().get(path) for path in ("/healthz", "/healthz/queue"))
    names = [alert["name"] for alert in queue.json.get("alerts", [])]
    return web.status_code, queue.status_code, names


def test_health_and_the_webhook_say_that_the_disk_is_full_until_it_is_not(site, disk, posted):  # noqa: F811
    with site.transaction() as conn:
        headers = {"Authorization": f"Bearer {create_key(conn, 'shop')}"}

    def ask(name):
        mail = {"kind": "welcome", "to": f"{name}@example.com"}
        return site.app.test_client().post("/api/v1/emails", json=mail, headers=headers)

    site.start_worker()
    wait_for(lambda: health(site) == (200, 200, []), PATIENCE)

    with filled(disk):
        # At once, while the worker's last heartbeat is fresh.
        assert health(site) == (503, 503, ["database_full"])
        assert any(ask(f"user{number}").status_code == 503 for number in range(500))
        wait_for(lambda: posted, PATIENCE)
        assert health(site) == (503, 503, ["database_full"])
        doctor = site.cli("doctor")
        assert (doctor.exit_code, FULL in doctor.output) == (1, True)

    site.wait_for_job(ask("ana").json["id"], PATIENCE, status="sent")
    wait_for(lambda: len(posted) == 2, PATIENCE)
    assert [text.partition("\n")[0] for text in posted] == [
        f"Alert (Acuse mail): {FULL}.",
        f"Cleared (Acuse mail): {FULL}.",
    ]
    wait_for(lambda: health(site) == (200, 200, []), PATIENCE)


def test_with_no_heartbeat_on_a_full_disk_nothing_says_that_mail_is_being_stored(site, disk):
    assert health(site) == (200, 503, ["no_worker"])

    with filled(disk):
        assert health(site) == (503, 503, ["database_full"])
        assert "No worker" not in site.cli("stats").output


@pytest.mark.backend("postgresql")
def test_a_database_that_its_host_has_made_read_only_counts_as_full(site, database_url):
    with psycopg.connect(database_url) as conn:
        conn.execute(f"ALTER DATABASE {conn.info.dbname} SET default_transaction_read_only = on")

    assert health(site) == (503, 503, ["database_full"])
