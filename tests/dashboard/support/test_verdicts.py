"""The table of situations: how each comes about, and all that the job's page then says of it."""

import re
from typing import NamedTuple

import pytest
from sqlalchemy import update

from app.base.vocabulary import Scope, SuppressionReason
from app.outbox.models import Event
from app.outbox.suppressions import suppress
from tests.accounts.visitor import ANA, PASSWORD, Visitor
from tests.dashboard.support.pages import change, main_action, part, with_a_worker
from tests.support.smtp import ACCEPT_THEN_DROP
from tests.support.staff import failed, form_on, staff_client, text_of

pytestmark = pytest.mark.backend("sqlite")
TYPO = "lucia@gmial.com"
TRY_LATER = "451 4.3.0 Try later"
NO_SUCH_USER = {"step": "rcpt", "reply": "550 5.1.1 No such user"}
RECEIPT = {"kind": None, "subject": "Your receipt", "text": "Thank you."}
CODE = {"kind": None, "subject": "482913 is your login code", "text": "482913"}
SUBJECTS = {
    "welcome": "Welcome aboard",
    "reset": "Reset your password",
    "payment_notice": "Invoice {invoice}",
    "marketing": "Our news",
}


def hand_over_ready_made(site):
    """From now on `site.send` gives a kind's mail as an app would write it."""
    send = site.send

    def ready_made(kind="welcome", to=ANA, variables=None, **fields):
        if kind is None:
            return send(kind, to, **fields)
        subject = SUBJECTS[kind].format(**variables or {})
        # Only a caller can say that a mail is marketing.
        named = {"kind": kind, "variables": None} if kind == "marketing" else {"kind": None}
        return send(to=to, subject=subject, text=f"Mail {len(site.jobs())}", **named | fields)

    site.send = ready_made


def sent(site, smtp, **fields):
    job = site.send(**fields)
    site.deliver()
    return job


def signed_up(site, smtp, address=ANA):
    Visitor(site).sign_up(address)
    site.deliver()
    return site.jobs()[-1]


def exhausted(site, smtp, **fields):
    return failed(site, smtp, reply=TRY_LATER, **fields)


def stop(site, scope=Scope.ALL, reason=SuppressionReason.MANUAL):
    with site.transaction() as conn:
        suppress(conn, ANA, reason, actor="cli", scope=scope)


def then(first, *steps):
    """The job that `first` makes, after the steps."""

    def arrange(site, smtp):
        job = first(site, smtp)
        for step in steps:
            step(site, smtp)
        return job

    return arrange


def having(arrange, **fields):
    return lambda site, smtp: arrange(site, smtp, **fields)


def use_the_link(site, smtp):
    Visitor(site).post(smtp.received[-1].link, name="Ana", password=PASSWORD)
    site.deliver()


def a_day_passes(site, smtp):
    site.travel(hours=25)


def suppressed(site, smtp):
    stop(site)


def exhausted_signup(site, smtp):
    Visitor(site).sign_up()
    smtp.on("dot", TRY_LATER)
    for _ in range(4):
        site.deliver()
        site.travel(minutes=6)
    smtp.script.clear()
    return site.jobs(reason="exhausted")[0]


def marketing_stopped(site, smtp, reason):
    stop(site, Scope.MARKETING, SuppressionReason(reason))
    return site.send("marketing")


def replaced_for_another_address(site, smtp):
    job = site.send("reset", dedupe_key="reset:7")
    site.send("reset", "leo@example.com", dedupe_key="reset:7", replace=True)
    return job


def refused_and_replaced(site, smtp):
    job = failed(site, smtp, "reset", dedupe_key="reset:7", **NO_SUCH_USER)
    site.send("reset", "leo@example.com", dedupe_key="reset:7", replace=True)
    return job


def exhausted_by_errors(site, smtp):
    job = exhausted(site, smtp)
    change(site, job, maybe_sent=True)
    with site.transaction() as conn:
        error = update(Event).values(detail={"ending": "temporary", "rule": "provider_error"})
        conn.execute(error.filter_by(type="retry_scheduled"))
    return job


def unanswered_and_then_an_error(site, smtp):
    job = exhausted_by_errors(site, smtp)
    change(site, job, last_rule="provider_error")
    with site.transaction() as conn:
        unanswered = update(Event).values(detail={"ending": "unknown"})
        conn.execute(unanswered.filter_by(type="retry_scheduled", attempt=1))
    return job


def delivered(site, smtp, **fields):
    job = sent(site, smtp, **fields)
    change(site, job, delivery="delivered")
    return job


def dismissed(site, smtp):
    (job,) = site.jobs()
    assert site.cli("jobs", "cancel", job.id).exit_code == 0


def requeued(site, smtp):
    assert site.cli("jobs", "requeue", site.jobs()[0].id).exit_code == 0


def in_doubt(site, smtp):
    job = site.send()
    change(site, job, doubt_since=job.created_at, handed_over_at=job.created_at)
    return job


def invoice(number, **variables):
    return {"kind": "payment_notice", "variables": {"amount": "5 €", "invoice": number} | variables}


class Row(NamedTuple):
    arrange: object
    verdict: str
    advice: str
    button: str | None
    reply: str


# fmt: off
# These hold for a kind's own mail, and for the same mail handed over ready-made.
EITHER_WAY = {
    "queued": Row(lambda site, smtp: site.send(),
        "waiting for its turn", "as soon as the mail ahead", None, "is on its way"),
    "scheduled": Row(lambda site, smtp: site.send(send_at="2190-01-01T00:00:00Z"),
        "is scheduled for", "by itself", "Send now", "go out on 1 January 2190"),
    "waiting, and suppressed since": Row(then(lambda site, smtp: site.send(), suppressed),
        "has been suppressed since", "will be cancelled", "See the suppression", "held back"),
    "in doubt": Row(in_doubt,
        "probably delivered", "cannot send it twice", None, "probably delivered"),
    "sent": Row(sent, "accepted this mail", "spam folder", "Send a copy", "We sent an email"),
    "sent, and suppressed since": Row(then(sent, suppressed),
        "accepted this mail", "address is suppressed", "See the suppression", "We sent an email"),
    "sent with another application's link": Row(having(sent, kind="reset"),
        "accepted this mail", "can ask for a new one", None, "We sent an email"),
    "exhausted": Row(exhausted,
        "not sent.*No retry was left", "Requeue once", "Requeue", "not able to send"),
    "exhausted, and another invoice sent": Row(
        then(having(exhausted, **invoice("70")), having(sent, **invoice("71"))),
        "not sent", "Requeue once", "Requeue", "not able to send.*70"),
    "refused at a mistyped address": Row(having(failed, to=TYPO),
        "not sent", "slip for lucia@gmail.com", "Look up the likely address", "looks like a slip"),
    "no such user": Row(having(failed, step="rcpt", reply="550 5.1.1 No such user"),
        "not sent.*does not exist", "Check the spelling.*cannot be requeued", "See the suppression",
        "did not accept mail for that address"),
    "no answer": Row(having(failed, reply=ACCEPT_THEN_DROP),
        "probably delivered", "only if the person cannot find it", "Requeue", "probably delivered"),
    "replaced by a mail to another address": Row(replaced_for_another_address,
        "not sent", "for another address", "Open the newer mail", "^That email to ana@.*cancelled"),
    "no such user, and replaced by a mail to another address": Row(refused_and_replaced,
        "not sent.*does not exist.*took its place", "for another address", "Open the newer mail",
        "did not accept mail for that address"),
    "exhausted, and the same invoice sent under another key": Row(
        then(having(exhausted, **invoice("70")), having(sent, **invoice("70", name="Ana"))),
        "not sent.*has the same subject", "Requeue once", "Requeue", "not able to send"),
    "an application's reset exhausted, and a later one sent": Row(
        then(having(exhausted, kind="reset"), having(sent, kind="reset", dedupe_key="later")),
        "not sent", "newer mail stands in", "Open the newer mail", "We sent an email"),
    "an application's reset sent, and a later one too": Row(
        then(having(sent, kind="reset"), having(sent, kind="reset", dedupe_key="later")),
        "accepted this mail.*cannot know how long", "newer mail stands in", "Open the newer mail",
        "We sent an email"),
    "exhausted by a provider's errors": Row(exhausted_by_errors,
        "^(?!.*probably).*may have been sent", "Requeue once", "Requeue", "cannot confirm"),
    "exhausted by a provider's errors, and dismissed": Row(then(exhausted_by_errors, dismissed),
        "^(?!.*(probably|and sent on|hear of a bounce)).*may have been sent", "can be sent anew",
        "Send a copy", "cannot confirm"),
    "no answer, and then a provider's errors": Row(unanswered_and_then_an_error,
        "probably delivered", "Requeue once", "Requeue", "probably delivered"),
    "delivered, with a similar address on record": Row(
        then(having(delivered, to="mraia@example.com"), having(sent, to="maria@example.com")),
        "and delivered", "may be a slip", "Send a copy", "letter by letter"),
    "delivered, after a slip that does not exist": Row(
        then(having(delivered, to="maria@example.com"),
            having(failed, to="mraia@example.com", **NO_SUCH_USER)),
        "and delivered", "a filter on their side", "Send a copy", "confirmed that it received"),
    "sent, with a similar address on record": Row(
        then(having(sent, to="mraia@example.com"), having(sent, to="maria@example.com")),
        "accepted this mail", "maria@example.com, so this one may be a slip", "Send a copy",
        "^(?!.*maria@).*check that address letter by letter"),
    "sent, with another number's address on record": Row(
        then(having(sent, to="ana1@example.com"), having(sent, to="ana2@example.com")),
        "would not hear of a bounce.*BOUNCE_MAILBOX_URL", "spam folder", "Send a copy", "spam"),
    "no such user, and dismissed": Row(then(having(failed, **NO_SUCH_USER), dismissed),
        "failed, and was dismissed.*does not exist", "Check the spelling", "See the suppression",
        "did not accept mail for that address"),
    "exhausted, and dismissed": Row(then(exhausted, dismissed),
        "was dismissed.*No retry was left", "can be sent anew", "Send a copy",
        "not able to send.*ask for it again"),
    "exhausted, requeued and cancelled": Row(then(exhausted, requeued, dismissed),
        "it was cancelled", "can be sent anew", "Send a copy", "cancelled before it was sent"),
    "unsubscribed, and all mail stopped since": Row(
        then(having(marketing_stopped, reason="unsubscribed"), suppressed),
        "not sent.*unsubscribed", "^Nothing needs doing.$", "See the suppression", "unsubscribed"),
    "marketing stopped by a complaint": Row(having(marketing_stopped, reason="complaint"),
        "^(?!.*nsubscribed).*reported as spam", "^Nothing needs doing.$", "See the suppression",
        "^(?!.*unsubscribed).*marked as spam"),
    "marketing stopped by staff": Row(having(marketing_stopped, reason="manual"),
        "^(?!.*nsubscribed).*staff added it", "^Nothing needs doing.$", "See the suppression",
        "held back"),
}
# These come about in one way only: through our own accounts, or ready-made.
ONE_WAY = {
    "sent ready-made": Row(having(sent, **RECEIPT),
        "accepted this mail", "spam folder", "Send a copy", "our email is “Your receipt”"),
    "sent to a mistyped address": Row(having(signed_up, address=TYPO),
        "accepted this mail", "slip for lucia@gmail.com", "Look up the likely address",
        "lucia@gmial.com, which looks like a slip for lucia@gmail.com"),
    "sent to an odd address whose link was used": Row(
        then(having(signed_up, address=TYPO), use_the_link),
        "This mail arrived", "cannot log in", "Send a password reset", "was used on"),
    "link expired": Row(then(signed_up, a_day_passes),
        "ran out on", "send a fresh one", "Send a fresh verification", "expired on"),
    "link expired, and a later one sent": Row(then(signed_up, a_day_passes, signed_up),
        "ran out on", "newer mail stands in", "Open the newer mail", "We sent an email"),
    "exhausted, and a later verification sent": Row(then(exhausted_signup, signed_up),
        "not sent.*newer mail took its place", "newer mail stands in", "Open the newer mail",
        "We sent an email"),
    "exhausted, and the later verification used": Row(
        then(exhausted_signup, signed_up, use_the_link),
        "not sent", "newer mail stands in", "Open the newer mail", "was used on"),
    "exhausted ready-made, and an equal subject sent": Row(
        then(having(exhausted, **RECEIPT), having(sent, **RECEIPT | {"text": "Again."})),
        "not sent.*has the same subject", "Requeue once", "Requeue", "not able to send"),
    "a code sent": Row(having(sent, **CODE),
        "cannot know how long.*asked for on.*sent on", "can ask for a new one", None,
        "^(?!.*482913).*We sent an email"),
    "a code that ran out of time": Row(then(having(exhausted, **CODE), a_day_passes),
        "not sent.*probably run out", "too late", None, "^(?!.*482913).*ask for it again"),
    "a receipt exhausted, and one sent that only looks the same": Row(
        then(having(exhausted, **RECEIPT | {"subject": "Receipt 481516"}),
            having(sent, **RECEIPT | {"subject": "Receipt 234200"})),
        "^(?!.*same subject).*not sent", "Requeue once", "Requeue", "not able to send"),
}
# fmt: on


SITUATIONS = [pytest.param(row, False, id=name) for name, row in (EITHER_WAY | ONE_WAY).items()]
SITUATIONS += [
    pytest.param(row, True, id=f"ready-made: {name}") for name, row in EITHER_WAY.items()
]


@pytest.mark.parametrize(("row", "is_ready_made"), SITUATIONS)
def test_verdict_advice_button_and_reply_agree(site, smtp, row, is_ready_made):
    if is_ready_made:
        hand_over_ready_made(site)
    job = row.arrange(site, smtp)
    with_a_worker(site)
    support = staff_client(site, "support")

    page = support.get(f"/ops/jobs/{job.id}")

    advice = re.search(r"What next</span> <span>(.*?)</span></p>", page.text)[1]
    assert re.search(row.verdict, part(page, "story"))
    assert re.search(row.advice, advice)
    assert main_action(page) == row.button
    assert re.search(row.reply, part(page, "ticket"))
    assert ("spam" in advice + part(page, "ticket")) <= ("slip" not in advice)
    if site.job(job).status == "failed":
        is_offered = f'action="/ops/jobs/{job.id}/requeue"' in support.get("/ops/review").text
        assert is_offered <= (row.button != "Open the newer mail")
        assert is_offered >= (row.button == "Requeue")
    for action in re.findall(r'<form class="action" method="post" action="([^"]+)"', page.text)[:1]:
        result = support.act(action, **form_on(page, action))
        assert re.search(r"(Requeued|Made|Dismissed|Cancelled|only just left)", text_of(result))


def test_an_exhausted_mail_leaves_the_count_once_a_later_one_takes_its_place(site, smtp):
    first = then(exhausted_signup, signed_up)(site, smtp)

    assert (site.job(first).status, site.job(first).reason) == ("cancelled", "superseded")
    assert '"exhausted": 0' in site.cli("stats", "--json").stdout


def test_a_reset_can_be_sent_right_after_one_was_used(site, smtp, support):
    then(signed_up, use_the_link)(site, smtp)
    support.act("/ops/address/fresh-link", email=ANA)
    site.deliver()
    Visitor(site).post(smtp.received[-1].link, password=PASSWORD + "!")

    page = support.act("/ops/address/fresh-link", email=ANA)

    assert "Made a fresh reset mail" in page.text
    assert len(site.jobs(kind="reset")) == 2


def test_a_fresh_link_is_refused_when_it_would_not_be_the_one_on_the_button(site, smtp, support):
    signed_up(site, smtp)
    form = form_on(support.get(f"/ops/address?email={ANA}"), "/ops/address/fresh-link")
    use_the_link(site, smtp)

    assert "Nothing was sent. It has changed" in support.act("/ops/address/fresh-link", **form).text
    assert site.jobs(kind="reset") == []


def test_a_cancel_that_nobody_chose_is_credited_to_nobody(site, support):
    stop(site)
    job = site.send()
    with site.transaction() as conn:
        conn.exec_driver_sql("UPDATE events SET actor = 'api:shop'")

    page = text_of(support.get(f"/ops/jobs/{job.id}"))

    assert page.count("By the API key “shop”") == 1
    assert "put in the queue. By the API key" in page
