import pytest
from sqlalchemy import text

from app.outbox import batches
from app.outbox.newer import stand_in_for
from tests.faults.scenes import send_many

ROWS_READ = text(
    "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'jobs'"
)


@pytest.mark.backend("postgresql")
def test_looking_for_a_stand_in_reads_no_other_peoples_mail(site):
    old = site.job(site.send("reset"))
    send_many(site, 300)
    new = site.send("reset", secrets={"link": "https://shop.example.com/reset/2"})

    with site.transaction() as conn:
        conn.execute(text("ANALYZE jobs"))
        # As on the overview, whose figures are read in the same transaction.
        batches.begin_on_indexes(conn)
        before = conn.scalar(ROWS_READ)

        assert stand_in_for(conn, old).id == new.id
        assert conn.scalar(ROWS_READ) - before < 30
