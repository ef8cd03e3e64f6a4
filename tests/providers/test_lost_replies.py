"""After a lost reply: the same request again, or a look-up, and never a second copy."""

import pytest

from app.dashboard.support.repeats import repeats_among
from app.dashboard.support.situations import cases_of
from app.outbox import schedule, transitions
from app.runtime.installation import runtime
from tests.providers.apis import every_api, only
from tests.support.http_api import Answer
from tests.support.smtp_script import ACCEPT_THEN_DROP, DROP
from tests.support.staff import staff_client, text_of

repeating, looking_up = only("resend"), only("postmark", "mailgun")


def deliver(site, **later):
    """Twice: the first turn can end before the outcome that makes a job due again is written."""
    if later:
        site.travel(**later)
    site.deliver()
    site.deliver()


def sent(site, kind="welcome"):
    job = site.send(kind)
    deliver(site)
    return job


def fate(site, job):
    row = site.job(job)
    return row.reason or row.status, row.maybe_sent


def rules(site, job):
    return [event.detail["rule"] for event in site.events(job) if "rule" in (event.detail or {})]


def requests(api):
    return [(call.headers["Idempotency-Key"], call.body) for call in api.posts]


@repeating
def test_the_very_same_request_is_repeated_until_it_is_answered(http_site, api):
    api.script += [ACCEPT_THEN_DROP, api.refusals["running"], api.refusals["throttled"], DROP]
    api.script += [api.refusals["error"], Answer(200)]
    job = sent(http_site)

    for _ in range(5):
        deliver(http_site, minutes=2)

    assert (fate(http_site, job), len(api.received)) == (("sent", False), 1)
    assert (len(api.posts), len(set(requests(api)))) == (7, 1)
    row = http_site.job(job)
    assert (row.retries_used, row.doubt_since, row.provider_message_id) == (0, None, *api.records)
    assert rules(http_site, job)[-1] == "repeated"


@repeating
def test_a_request_that_never_arrived_is_sent_by_its_repeat(http_site, api):
    api.script.append(DROP)

    assert (fate(http_site, sent(http_site)), len(api.received)) == (("sent", False), 1)


@repeating
def test_a_providers_own_error_keeps_the_key_and_a_refusal_does_not(http_site, api):
    api.script += [api.refusals["sender"], api.refusals["error"], api.refusals["throttled"]]
    job = sent(http_site)

    for _ in range(3):
        deliver(http_site, minutes=5)

    refused, *others = [key for key, _ in requests(api)]
    assert (len(others), len(set(others)), refused in others) == (3, 1, False)
    assert fate(http_site, job) == ("sent", False)


@repeating
def test_a_key_is_not_trusted_past_its_life_and_a_requeue_has_a_new_one(http_site, api):
    api.script += [ACCEPT_THEN_DROP, DROP]
    job = sent(http_site)

    deliver(http_site, hours=24)
    assert (fate(http_site, job), len(api.posts)) == (("unknown_outcome", True), 2)

    assert http_site.cli("jobs", "requeue", job.id).exit_code == 0
    deliver(http_site)
    assert (fate(http_site, job), len(api.received)) == (("sent", True), 2)


@repeating
def test_a_mail_that_has_changed_meanwhile_goes_to_review_and_not_out_again(http_site, api):
    api.script += [ACCEPT_THEN_DROP, DROP]
    job = sent(http_site)

    deliver(http_site.configure(PRODUCT_NAME="Renamed"), minutes=1)

    assert (fate(http_site, job), len(api.received)) == (("unknown_outcome", True), 1)
    assert rules(http_site, job)[-1] == "request_changed"


@repeating
def test_a_job_in_doubt_is_not_repeated_at_another_account(http_site, api):
    api.script += [ACCEPT_THEN_DROP, DROP]
    job = sent(http_site)

    api.key, api.keys = "another-teams-key", {}
    deliver(http_site.configure(**api.settings()), minutes=1)

    assert (fate(http_site, job), len(api.received)) == (("unknown_outcome", True), 1)


@repeating
def test_a_job_in_doubt_stays_with_its_provider_while_others_use_the_fallback(http_site, api, smtp):
    http_site.configure(MAIL_FALLBACK_SERVER="127.0.0.1", MAIL_FALLBACK_PORT=smtp.port)
    throttled = Answer(429, api.refusals["throttled"].body, {"Retry-After": "600"})
    api.script += [ACCEPT_THEN_DROP, throttled]
    job = sent(http_site)
    other = sent(http_site, "payment_notice")

    with http_site.transaction() as conn:
        schedule.send_now(conn, job.id, actor="cli")
    deliver(http_site)

    assert ([mail.job_id for mail in smtp.received], len(api.received)) == ([other.id], 1)
    assert (fate(http_site, job), http_site.job(job).provider) == (("sent", False), "primary")


@repeating
def test_a_job_cancelled_in_doubt_admits_that_it_may_have_gone(http_site, api):
    api.script += [ACCEPT_THEN_DROP, DROP]
    job = sent(http_site)

    assert http_site.cli("jobs", "cancel", job.id).exit_code == 0

    assert fate(http_site, job) == ("by_staff", True)


def test_resend_over_smtp_repeats_under_the_same_header(site, smtp):
    site.configure(MAIL_PROVIDER="resend")
    smtp.on("dot", ACCEPT_THEN_DROP, times=1)

    job = sent(site)

    first, second = smtp.received
    assert (first.raw, fate(site, job)) == (second.raw, ("sent", False))
    assert first.message["Resend-Idempotency-Key"].startswith(job.id)


@looking_up
def test_a_mail_that_arrived_is_found_even_when_the_records_are_late(http_site, api):
    api.script.append(ACCEPT_THEN_DROP)
    api.lists_mail = False
    job = sent(http_site)
    assert fate(http_site, job) == ("pending", False)

    api.lists_mail = True
    deliver(http_site, minutes=1)

    assert (fate(http_site, job), len(api.posts)) == (("sent", False), 1)
    assert rules(http_site, job) == ["not_found", "found"]
    assert http_site.job(job).provider_message_id


@looking_up
def test_a_miss_proves_nothing_so_the_kind_decides(http_site, api):
    api.script.append(DROP)
    welcome = sent(http_site)
    api.script.append(DROP)
    reset = sent(http_site, "reset")

    deliver(http_site, seconds=61)
    assert (fate(http_site, welcome), fate(http_site, reset)) == (
        ("pending", False),
        ("sent", True),
    )
    deliver(http_site, minutes=31)

    assert fate(http_site, welcome) == ("unknown_outcome", True)
    assert [mail.job_id for mail in api.received] == [reset.id]
    jobs = http_site.jobs()
    with http_site.transaction() as conn:
        repeats = repeats_among(conn, cases_of(conn, runtime().settings, jobs))
    assert [job.id for repeat in repeats for job in repeat.jobs] == [reset.id]


@only("mailgun")
def test_a_key_that_cannot_look_up_blocks_no_mail(http_site, api):
    api.key_only_sends = True
    api.script.append(ACCEPT_THEN_DROP)
    job = sent(http_site)

    assert rules(http_site, job) == ["look_up_failed"]
    assert fate(http_site, sent(http_site, "payment_notice")) == ("sent", False)


def keep_and_fail(api, status=502):
    """Until it is undone, by `del api.answer`."""
    answer = api.answer
    api.answer = lambda call: answer(call) and Answer(status)


@every_api
@pytest.mark.parametrize("status", [500, 503])
def test_the_retry_of_a_5xx_is_flagged_unless_a_key_or_record_rules_a_copy_out(
    http_site, api, status
):
    keep_and_fail(api, status)
    job = sent(http_site)

    del api.answer
    deliver(http_site, minutes=2)

    is_doubled = api.name in ("sendgrid", "ses")
    assert (fate(http_site, job), len(api.received)) == (("sent", is_doubled), 1 + is_doubled)


@only("postmark", "resend")
def test_late_records_and_an_expired_key_rule_nothing_out(http_site, api):
    keep_and_fail(api)
    job = sent(http_site)

    del api.answer
    api.lists_mail, api.keys = False, {}
    deliver(http_site, **({"hours": 25} if api.name == "resend" else {"minutes": 2}))

    assert (fate(http_site, job), len(api.received)) == (("sent", True), 2)


@every_api
def test_resets_get_out_of_an_outage_by_the_fallback_and_admit_the_copy(http_site, api, smtp):
    http_site.configure(MAIL_FALLBACK_SERVER="127.0.0.1", MAIL_FALLBACK_PORT=smtp.port)
    keep_and_fail(api)
    jobs = [http_site.send("reset", to=f"user{number}@example.com") for number in range(7)]

    deliver(http_site)

    kept = {mail.job_id for mail in api.received}
    assert (len(smtp.received), len(kept) >= 5) == (7, True)
    assert [fate(http_site, job) for job in jobs] == [("sent", job.id in kept) for job in jobs]


@only("postmark", "resend")
@pytest.mark.parametrize("end", ["by_staff", "exhausted", "expired"])
def test_a_job_that_ends_after_a_5xx_admits_that_it_may_have_gone(http_site, api, end):
    keep_and_fail(api)
    job = sent(http_site.configure(RETRY_INTERVALS="60"))

    if end == "by_staff":
        http_site.cli("jobs", "cancel", job.id)
    elif end == "exhausted":
        deliver(http_site, minutes=2)
    else:
        http_site.travel(days=30)
        with http_site.transaction() as conn:
            transitions.expire_overdue(conn)

    assert fate(http_site, job) == (end, True)


@only("postmark", "resend")
def test_a_plain_refusal_leaves_no_doubt(http_site, api):
    api.script.append(api.refusals["message"])

    assert fate(http_site, sent(http_site)) == ("rejected", False)


@only("sendgrid", "ses")
def test_without_a_remedy_a_lost_reply_is_an_unknown_outcome(http_site, api):
    api.script.append(ACCEPT_THEN_DROP)

    assert (fate(http_site, sent(http_site)), len(api.calls)) == (("unknown_outcome", True), 1)


@only("resend", "postmark")
def test_the_timeline_tells_what_was_done(http_site, api):
    api.script.append(ACCEPT_THEN_DROP)
    job = sent(http_site)

    page = text_of(staff_client(http_site, "viewer").get(f"/ops/jobs/{job.id}"))

    told = {
        "resend": ("A repeat, which cannot make a second copy", "We repeated the request"),
        "postmark": ("A search of our mail provider's records", "We found the mail"),
    }
    assert [words for words in told[api.name] if words not in page] == []
