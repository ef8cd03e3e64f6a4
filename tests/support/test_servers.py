import psycopg
import pytest
import redis

from tests.support.postgres import PostgresServer
from tests.support.redis import RedisServer
from tests.support.requirements import need
from tests.support.reused_database import ReusedDatabase
from tests.support.site import migrate


def test_postgres_keeps_commits_through_a_crash_and_copies_templates():
    with PostgresServer() as server:
        url = server.create_database()
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE names AS SELECT lower('ÑANDÚ')")
            assert server.connection_count(url) == 1
        server.restart(immediate=True)
        copy = server.create_database(template=url)
        server.drop_database(url)
        assert "ñandú" in server.dump(copy)
        with pytest.raises(psycopg.OperationalError, match="does not exist"):
            psycopg.connect(url)


def test_redis_hangs_while_frozen_and_forgets_on_restart():
    with RedisServer() as server:
        server.client.set("key", "value")
        server.freeze()
        with pytest.raises(redis.TimeoutError):
            redis.Redis.from_url(server.url, socket_timeout=0.05).ping()
        server.thaw()
        assert server.client.get("key") == b"value"
        server.restart()
        assert server.client.get("key") is None


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail), ("", pytest.skip)])
def test_a_missing_program_skips_but_fails_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="no-such") as raised:
        need("no-such-program")
    assert raised.type is outcome.Exception


def test_a_reused_database_comes_back_empty_and_one_that_was_altered_is_replaced(postgres_server):
    # Its own, because autovacuum can analyse the shared one at any time, which replaces it.
    template = postgres_server.create_database()
    migrate(template)
    database = ReusedDatabase(postgres_server, template)

    def use(statement):
        with database.borrow() as url, psycopg.connect(url) as connection:
            connection.execute(statement)
            return url, connection.execute("SELECT count(*) FROM alembic_version").fetchone()[0]

    first, rows = use("INSERT INTO alembic_version VALUES ('more')")
    assert (rows, use("ALTER TABLE jobs ADD more int")) == (2, (first, 1))
    assert use("ALTER TABLE jobs ADD more int")[0] != first
