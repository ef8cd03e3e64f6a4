import pytest

from app.addresses.normal_form import address_hash
from app.base.vocabulary import Scope, SuppressionReason
from app.outbox.suppressions import AllowList, lift, suppress

ANA = "ana@example.com"


def stop(site, scope=Scope.ALL):
    with site.transaction() as conn:
        return suppress(conn, ANA, SuppressionReason.MANUAL, actor="cli", scope=scope)


def test_a_hard_failure_stops_later_mail_until_it_is_lifted(site, smtp):
    smtp.on("rcpt", "550 5.1.1 No such user", times=1)
    site.send("welcome")
    site.deliver()

    stopped = site.send("reset", "Ana@Example.com")
    with site.transaction() as conn:
        assert lift(conn, address_hash(ANA), Scope.ALL) == 1
    allowed = site.send("reset")
    site.deliver()

    assert (stopped.status, stopped.reason) == ("cancelled", "suppressed")
    assert [mail.job_id for mail in smtp.received] == [allowed.id]


def test_suppression_is_checked_again_at_send_and_holds_up_nothing(site, smtp):
    stopped, other = site.send(), site.send(to="leo@example.com")
    stop(site)

    site.deliver()

    assert (site.job(stopped).reason, site.job(stopped).attempts) == ("suppressed", 0)
    assert [mail.job_id for mail in smtp.received] == [other.id]


def test_the_marketing_scope_never_stops_a_reset(site):
    assert [stop(site, Scope.MARKETING), stop(site, Scope.MARKETING)] == [True, False]

    assert site.send("marketing").reason == "unsubscribed"
    assert site.send("reset").status == "pending"


def test_a_staging_site_mails_only_its_allowed_recipients(site, smtp):
    queued_before = site.send(to="customer@example.org")
    site.configure(MAIL_ALLOWED_RECIPIENTS="example.com")
    allowed, refused = site.send(), site.send(to="other@example.org")

    site.deliver()

    assert [site.job(queued_before).reason, refused.reason] == ["not_allowed"] * 2
    assert [mail.job_id for mail in smtp.received] == [allowed.id]


@pytest.mark.parametrize(
    ("entry", "address", "is_allowed"),
    [
        ("Example.com", ANA, True),
        ("@example.com", ANA, True),
        ("*@example.com", ANA, True),
        ("ANA@example.com", ANA, True),
        ("bücher.example.com", "ana@xn--bcher-kva.example.com", True),
        ("leo@example.com", ANA, False),
        ("example.com", "ana@notexample.com", False),
        ("example.com", "ana@example.com.example.org", False),
    ],
)
def test_the_allow_list_takes_addresses_and_whole_domains(entry, address, is_allowed):
    assert AllowList.parse([entry]).allows(address) == is_allowed
