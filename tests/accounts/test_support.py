from datetime import timedelta

import pytest
from sqlalchemy import delete, select

from app.accounts import support
from app.accounts.models import Link, Login, Notice, User
from app.base import db
from app.outbox.models import Job
from app.outbox.refusals import Refused
from tests.accounts.visitor import ANA, PASSWORD, Visitor


def test_support_sees_a_links_state_at_each_step(site, ana, next_link):
    def state():
        with site.transaction() as conn:
            links = support.links_of(conn, [job.id, "job_other"])
            return support.account_for(conn, ANA), links[job.id]

    ana.sign_up()
    (job,) = site.jobs()
    account, link = state()
    assert (account.user_id, account.verified_at, link.expires_at) == (job.user_id, None, None)

    ana.post(next_link(), password=PASSWORD)
    account, link = state()
    assert link.expires_at == site.job(job).handed_over_at + timedelta(hours=24)
    assert link.used_at <= account.verified_at


def test_a_fresh_link_fits_the_account_and_its_language(site, member, ana, next_link):
    Visitor(site, language="es").sign_up("eva@example.com")
    site.deliver()
    site.travel(minutes=2)

    for address, kind, locale in ((ANA, "reset", "en"), ("eva@example.com", "verification", "es")):
        with site.transaction():
            job = support.send_fresh_link(address, actor="staff:sam@example.com")
        assert (job.kind, site.job(job).locale) == (kind, locale)
        assert site.events(job)[0].actor == "staff:sam@example.com"
        assert ana.get(next_link()).status_code == 200

    with site.transaction(), pytest.raises(Refused, match="no account"):
        support.send_fresh_link("nobody@example.com", actor="cli")


def test_erasing_leaves_nothing_of_the_account(site, member):
    with site.transaction() as conn:
        assert [support.erase_account(conn, ANA) for _ in range(2)] == [True, False]

    assert [site.rows(select(table)) for table in (User, Link, Login, Notice)] == [[]] * 4
    assert not member.is_logged_in


def test_pruning_takes_what_has_lapsed_in_batches_and_keeps_members(site, member, ana):
    ana.sign_up("abandoned@example.com")
    site.travel(days=500)
    with site.transaction() as conn:
        conn.execute(delete(Job))
    ana.sign_up("new@example.com")

    with site.transaction() as conn:
        before = db.now(conn) - timedelta(days=400)
        assert [support.prune_accounts(conn, before, 3) for _ in range(3)] == [3, 1, 0]

    assert sorted(site.rows(select(User.address))) == [(ANA,), ("new@example.com",)]
    assert ana.stage == "queued"
