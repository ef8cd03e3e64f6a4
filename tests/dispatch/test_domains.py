"""One recipient domain's trouble holds up only that domain's mail."""

import pytest

from app.dispatch import breaker, domains, due, pauses, stalls
from app.dispatch.claims import Claims
from app.monitoring.alerts import current_alerts
from app.runtime.installation import runtime
from tests.dispatch.test_breaker import probe, state
from tests.support.smtp import SILENT, ScriptedSmtp

DEFERRED = "451 4.7.0 temporarily deferred due to unexpected volume or user complaints"


def throttle(smtp, *names):
    smtp.on("rcpt", lambda session: DEFERRED if session.recipient.endswith(names) else None)


def send_to(site, domain, count=1, kind="welcome"):
    return [site.send(kind, f"user{number}@{domain}") for number in range(count)]


def troubled(site):
    with site.transaction() as conn:
        return [trouble.domain for trouble in domains.troubles(conn)]


def alerts(site):
    with site.transaction() as conn:
        names = [alert.name for alert in current_alerts(conn, runtime().settings)]
    return [name for name in names if name != "no_worker"]


def domains_reached(smtp):
    return [mail.recipients[0].partition("@")[2] for mail in smtp.received]


def test_a_throttling_domain_waits_untried_while_other_mail_leaves(site, smtp):
    throttle(smtp, "@busy.example")
    busy = send_to(site, "busy.example", 4)
    send_to(site, "notbusy.example")

    site.deliver()

    assert domains_reached(smtp) == ["notbusy.example"]
    assert [site.job(job).attempts for job in busy] == [1, 0, 0, 0]
    assert alerts(site) == ["domain_trouble:busy.example"]


def test_the_queue_is_not_called_stopped_for_mail_that_only_a_blocked_domain_holds(site, smtp):
    throttle(smtp, "@busy.example")
    send_to(site, "busy.example", 2, "reset")
    site.deliver()
    site.travel(minutes=3)
    assert alerts(site) == ["domain_trouble:busy.example"]

    send_to(site, "good.example", 1, "reset")
    site.travel(minutes=3)
    assert "mail_too_old" in alerts(site)


def test_one_mail_at_a_time_probes_the_domain_and_a_success_frees_the_rest(site, smtp):
    throttle(smtp, "@busy.example")
    send_to(site, "busy.example", 4)
    for _ in range(5):
        probe(site)
    assert sum(job.attempts for job in site.jobs()) == 5
    assert not breaker.is_blocked(state(site))

    smtp.clear()
    probe(site)

    assert {(job.status, job.retries_used) for job in site.jobs()} == {("sent", 0)}
    assert troubled(site) == []


def test_the_same_from_three_domains_blocks_the_provider_and_a_probe_tries_another(site, smtp):
    bad = [f"bad{number}.example" for number in range(3)]
    throttle(smtp, *bad)
    for domain in bad:
        send_to(site, domain, 2, "reset")
    send_to(site, "good.example", kind="marketing")
    site.deliver()
    assert (alerts(site), smtp.received) == (["breaker_open:primary"], [])

    probe(site)

    assert domains_reached(smtp) == ["good.example"]
    assert not breaker.is_blocked(state(site))


def test_a_throttle_before_the_recipient_is_known_blocks_the_provider(site, smtp):
    smtp.on("mail", DEFERRED)
    site.send()

    site.deliver()

    assert alerts(site) == ["breaker_open:primary"]


def test_timeouts_in_a_row_at_one_domain_block_only_that_domain(site, smtp, monkeypatch):
    monkeypatch.setattr(breaker, "SILENCES_THAT_BLOCK", 1)
    site.configure(MAIL_TIMEOUT=1)
    smtp.on("rcpt", SILENT, to="user0@mute.example")
    send_to(site, "mute.example")
    send_to(site, "good.example")

    site.deliver()

    assert (troubled(site), domains_reached(smtp)) == (["mute.example"], ["good.example"])


def test_only_the_blocked_domains_mail_goes_to_the_fallback(site, smtp):
    with ScriptedSmtp() as fallback:
        site.configure(MAIL_FALLBACK_SERVER="127.0.0.1", MAIL_FALLBACK_PORT=fallback.port)
        throttle(smtp, "@busy.example")
        send_to(site, "busy.example", 2)
        send_to(site, "good.example")

        site.deliver()

    assert domains_reached(smtp) == ["good.example"]
    assert set(domains_reached(fallback)) == {"busy.example"}


def test_a_trouble_that_no_mail_renews_is_forgotten(site, smtp):
    throttle(smtp, "@busy.example")
    send_to(site, "busy.example")
    site.deliver()
    with site.transaction() as conn:
        domains.note_slow(conn, ["slow.example"])
    assert troubled(site) == ["busy.example", "slow.example"]

    site.travel(minutes=3)
    with site.transaction() as conn:
        domains.note_slow(conn, [])

    assert troubled(site) == []


def claimed(site, claims, wanted):
    """As a worker's threads would: they ask again until nothing is left for them."""
    jobs = []
    while len(jobs) < wanted:
        with site.transaction() as conn:
            more = claims.grant(conn, wanted - len(jobs)).assignments
        if not more:
            break
        claims.in_hand.add(more)
        jobs += more
    return jobs


@pytest.fixture
def claims(site):
    site.configure(WORKER_CONCURRENCY=4)
    with site.transaction():
        return Claims(runtime(), "worker:test")


def test_a_healthy_domain_gets_every_connection(site, claims):
    send_to(site, "big.example", 8)

    first = claimed(site, claims, 4)
    for assignment in first:
        claims.stalls.note_end(assignment)

    assert len(first) == len(claimed(site, claims, 4)) == 4


def test_a_slow_domain_leaves_a_connection_to_the_others(site, claims, monkeypatch):
    monkeypatch.setattr(stalls, "SLOW_SECONDS", 0)
    send_to(site, "slow.example", 8)
    for assignment in claimed(site, claims, 4):
        claims.stalls.note_end(assignment)

    assert len(claimed(site, claims, 4)) == 3
    assert claims.stalls.slow() == {"slow.example"}
    (other,) = send_to(site, "good.example")
    assert [one.job.id for one in claimed(site, claims, 1)] == [other.id]


def test_claims_pass_a_held_backlog_and_miss_nothing_around_it(site, claims, monkeypatch):
    monkeypatch.setattr(due, "_WORTH_A_BOOKMARK", 1)
    paused = send_to(site, "example.com", 2)
    (among,) = send_to(site, "example.com", kind="payment_notice")
    paused += send_to(site, "example.org")
    site.travel(minutes=1)
    with site.transaction() as conn:
        pauses.pause(conn, "welcome", actor="test")
        assert len(claims.waiting(conn, 9)) == 1
    (later,) = send_to(site, "example.org", kind="payment_notice")

    assert {one.job.id for one in claimed(site, claims, 3)} == {among.id, later.id}
    with site.transaction() as conn:
        pauses.resume(conn, "welcome", actor="test")
        assert len(claims.waiting(conn, 9)) == 3
    assert [one.job.id for one in claimed(site, claims, 1)] == [paused[0].id]
