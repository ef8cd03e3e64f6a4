"""`db.run` on PostgreSQL behaves as SQLAlchemy's own `execute` does."""

import signal

import psycopg
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from sqlalchemy import Integer, Text, bindparam, exc, func, insert, literal_column, select, text

from app import send_email
from app.base import db, libpq
from app.base.engines import DATABASE_AWAY
from app.outbox.models import Job, Recipient
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")

ECHO = select(bindparam("a", type_=Text), bindparam("b", type_=Text))
ADD = insert(Recipient).values(address=bindparam("a"), domain="example.com")
OWN_TEXT = select(func.current_query(), bindparam("a", type_=Text))
PREPARED = text("SELECT count(*) FROM pg_prepared_statements WHERE name LIKE 'acuse%'")

values = st.none() | st.text("ab'\\\"[]%$1;,() -*\né@😀", max_size=6)


@pytest.fixture(params=[True, False], ids=["thread", "main"])
def conn(site, monkeypatch, request):
    monkeypatch.setattr(libpq, "_may_block", lambda: request.param)
    with site.app.app_context(), site.engine.connect() as conn:
        yield conn


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(values, values)
@example("', '", "")
def test_text_stays_text_first_in_a_transaction_and_later(conn, a, b):
    assert [db.run(conn, ECHO, a=a, b=b) for _ in range(2)] == [[[a, b]]] * 2
    conn.commit()


def test_an_address_is_never_part_of_a_statements_text(conn):
    ((statement, _),) = db.run(conn, OWN_TEXT, a="ana@example.com")

    assert "ana" not in statement


def test_every_type_of_column_is_read_as_sqlalchemy_reads_it(site, conn):
    site.send("payment_notice", tags={"plan": "é"})
    query = select(*Job.__table__.columns)

    (ours,), (theirs,) = db.run(conn, query), conn.execute(query).all()

    assert [(type(value), value) for value in ours] == [(type(value), value) for value in theirs]


@pytest.mark.parametrize("address", ["plain", "ana@example.com"])
@pytest.mark.parametrize(("end", "kept"), [("commit", 1), ("rollback", 0)])
def test_it_joins_the_transaction(site, conn, address, end, kept):
    db.run(conn, ADD, a=address)
    assert not site.rows(select(Recipient))

    getattr(conn, end)()

    assert len(site.rows(select(Recipient))) == kept


@pytest.mark.parametrize("undone", ["transaction", "savepoint"])
def test_it_prepares_again_after_psycopg_has_dropped_all_statements(conn, undone):
    db.run(conn, ECHO, a="a", b="b")
    for _ in range(10):
        assert conn.scalar(PREPARED)

    (conn if undone == "transaction" else conn.begin_nested()).rollback()

    assert not conn.scalar(PREPARED)
    assert db.run(conn, ECHO, a="a", b="b") == [["a", "b"]]


def test_a_refusal_is_sqlalchemys_error_and_leaves_the_connection_usable(conn):
    with pytest.raises(exc.DataError, match="division by zero"):
        db.run(conn, select(literal_column("1/0", Integer)))
    conn.rollback()

    assert db.run(conn, ECHO, a="a", b=None) == [["a", None]]


@pytest.mark.parametrize("step", [db.now, lambda conn: conn.commit()], ids=["run", "commit"])
def test_a_lost_connection_counts_as_an_outage_and_is_replaced(conn, database_url, step):
    db.now(conn)
    with psycopg.connect(database_url) as other:
        pid = conn.connection.driver_connection.info.backend_pid
        other.execute("SELECT pg_terminate_backend(%s, 5000)", [pid])

    with pytest.raises(DATABASE_AWAY) as raised:
        step(conn)
    conn.rollback()

    assert raised.value.connection_invalidated
    assert db.now(conn)


@pytest.mark.parametrize(
    "change", ["ALTER TABLE jobs ALTER attempts TYPE bigint", "DEALLOCATE ALL"]
)
def test_a_statement_that_is_out_of_date_fails_once_and_as_an_outage(conn, change):
    query = select(Job.attempts)
    db.run(conn, query)
    conn.execute(text(change))
    conn.commit()

    with pytest.raises(DATABASE_AWAY):
        db.run(conn, query)
    conn.rollback()

    assert db.run(conn, query) == []


def test_a_parameter_that_is_left_out_is_an_error(conn):
    with pytest.raises(KeyError, match="b"):
        db.run(conn, ECHO, a="a")


def test_a_signal_ends_the_main_threads_wait_for_a_lock(site):
    program = "import app; app.create_app().app_context().push(); app.send_email(**%r)"
    mail = {"kind": "welcome", "to": "ana@example.com", "dedupe_key": "one"}
    with site.transaction():
        send_email(**mail)
        waiting = site.start("python", "-c", program % mail)
        wait_for(lambda: site.rows(text("SELECT 1 FROM pg_locks WHERE NOT granted")), 60)

        waiting.signal(signal.SIGINT)

        assert waiting.wait() == -signal.SIGINT
