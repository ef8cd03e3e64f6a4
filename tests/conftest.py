"""A test that asks for `site` runs on SQLite and, with `--all`, again on PostgreSQL."""

import shutil
import signal

import pytest
from hypothesis import settings as hypothesis_settings

from app.dispatch import wakeups
from tests.support.reused_database import ReusedDatabase
from tests.support.site import Site, migrate

pytest_plugins = [
    "tests.support.selection",
    "tests.support.shortcuts",
    "tests.support.servers",
    "tests.support.browser",
    "tests.support.receiver",
    "tests.support.dovecot",
]

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and so would every process that a test interrupts.
# A handler is not inherited.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def patience_with_redis():
    """A Redis that is held up for 0.2 s counts as away, which drops wake-ups and rate counts.

    Only in pytest's own process: the real wait is tested on processes that a test starts.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wakeups, "_TIMEOUT", 5)
        yield


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "acuse.db"
    migrate(f"sqlite:///{path}")
    return path


@pytest.fixture(scope="session")
def migrated_postgres(postgres_server):
    template = postgres_server.create_database()
    migrate(template)
    return ReusedDatabase(postgres_server, template)


@pytest.fixture
def database_url(backend, request, tmp_path):
    if backend == "sqlite":
        path = shutil.copy(request.getfixturevalue("migrated_sqlite"), tmp_path)
        yield f"sqlite:///{path}"
    else:
        with request.getfixturevalue("migrated_postgres").borrow() as url:
            yield url


@pytest.fixture
def empty_database_url(backend, request, tmp_path):
    if backend == "sqlite":
        yield f"sqlite:///{tmp_path / 'empty.db'}"
    else:
        server = request.getfixturevalue("postgres_server")
        url = server.create_database()
        yield url
        server.drop_database(url)


@pytest.fixture
def site(database_url, redis_server, smtp, tmp_path):
    redis_server.flush()
    with Site(database_url, redis_server.url, smtp.port, tmp_path) as site:
        yield site
